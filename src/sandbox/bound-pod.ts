import type { Container, RawCondition, RawPod } from '../api/manifest.js';

/** What a simulated kubelet reads of a bound pod. */
export interface BoundPod {
  readonly uid: string;
  readonly namespace: string;
  readonly name: string;
  readonly version: string;
  readonly node: string;
  readonly phase: string;
  readonly conditions: readonly Pick<RawCondition, 'type' | 'status'>[];
  readonly gates: readonly string[];
  /** In the order of their start. */
  readonly containers: readonly BoundContainer[];
  readonly deadlineMs: number | undefined;
  /** How long its containers get to stop after the deadline. */
  readonly terminationGraceMs: number;
  /** How long they get after a deletion. Set once the pod is being deleted. */
  readonly graceMs: number | undefined;
}

export interface BoundContainer {
  readonly name: string;
  readonly image: string;
  readonly role: 'main' | 'init' | 'sidecar';
  readonly restartPolicy: string;
  /** How it ends by itself. Without one, it runs until it is told to end. */
  readonly script: Script | undefined;
  readonly readyDelayMs: number;
  /** How long it takes to stop: its preStop sleep, or for ever if its command has `trap '' TERM`. */
  readonly stopMs: number;
  /** How it exits when it is stopped: with the code of a `trap 'exit 0' TERM` in its command, or else by the signal. */
  readonly stopCode: number;
}

/** Read from a command such as `sleep 2; exit 1`. */
interface Script {
  readonly runMs: number;
  readonly exitCode: number;
}

const SIGTERM_EXIT = 143;
const SIGKILL_EXIT = 137;
const AT_ONCE: Script = { runMs: 0, exitCode: 0 };

export function boundPod({ metadata, spec, status }: RawPod): BoundPod | undefined {
  if (!spec.nodeName) return undefined;
  const { restartPolicy = 'Always', terminationGracePeriodSeconds = 30 } = spec;
  const { deletionGracePeriodSeconds = 0 } = metadata;
  return {
    uid: metadata.uid ?? '',
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    version: metadata.resourceVersion ?? '',
    node: spec.nodeName,
    phase: status?.phase ?? 'Pending',
    conditions: (status?.conditions ?? []).map((condition) => ({ type: condition.type, status: condition.status })),
    gates: (spec.readinessGates ?? []).map((gate) => gate.conditionType),
    containers: [
      ...(spec.initContainers ?? []).map((each) =>
        each.restartPolicy === 'Always'
          ? boundContainer(each, 'sidecar', 'Always')
          : boundContainer(each, 'init', restartPolicy === 'Never' ? 'Never' : 'OnFailure'),
      ),
      ...spec.containers.map((each) => boundContainer(each, 'main', restartPolicy)),
    ],
    deadlineMs: spec.activeDeadlineSeconds === undefined ? undefined : spec.activeDeadlineSeconds * 1000,
    terminationGraceMs: terminationGracePeriodSeconds * 1000,
    graceMs: metadata.deletionTimestamp === undefined ? undefined : deletionGracePeriodSeconds * 1000,
  };
}

export function isFinished(pod: BoundPod): boolean {
  return pod.phase === 'Succeeded' || pod.phase === 'Failed';
}

function boundContainer(container: Container, role: BoundContainer['role'], restartPolicy: string): BoundContainer {
  const command = [...(container.command ?? []), ...(container.args ?? [])].join(' ');
  const [trap = '', handler, code] = /trap '(exit (\d+))?' TERM/.exec(command) ?? [];
  const isDeaf = trap !== '' && handler === undefined;
  const script = restartPolicy === 'Always' ? undefined : scriptOf(command.replace(trap, ''));
  return {
    name: container.name,
    image: container.image ?? '',
    role,
    restartPolicy,
    script: script ?? (role === 'init' ? AT_ONCE : undefined),
    readyDelayMs: (container.readinessProbe?.initialDelaySeconds ?? 0) * 1000,
    stopMs: isDeaf ? Infinity : (container.lifecycle?.preStop?.sleep?.seconds ?? 0) * 1000,
    stopCode: isDeaf ? SIGKILL_EXIT : Number(code ?? SIGTERM_EXIT),
  };
}

function scriptOf(command: string): Script | undefined {
  const seconds = /\bsleep (\d*\.?\d+|infinity)/.exec(command)?.[1];
  if (seconds === undefined) return undefined;
  return {
    runMs: seconds === 'infinity' ? Infinity : Number(seconds) * 1000,
    exitCode: Number(/\bexit (\d+)/.exec(command)?.[1] ?? 0),
  };
}
