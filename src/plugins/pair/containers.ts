// How a member of a pair has ended, read from its containers. The pod's phase follows seconds later, or never.
import { timeOf } from '../../api/conditions.js';
import type { Container, ContainerExit, ContainerStatus, RawPod } from '../../api/manifest.js';
import { defaultContainerOf } from '../../api/templates.js';
import { exitOf, restartsAfter } from '../../lifecycle/restarts.js';

export interface End {
  readonly kind: 'succeeded' | 'failed' | 'restarted';
  /** By the node's clock, in whole seconds. */
  readonly at?: number | undefined;
  /** Of a failure, such as "container solver exited with code 1". */
  readonly detail?: string;
}

export interface Progress {
  readonly end: End | undefined;
  /** No container will keep the pod from its final phase. */
  readonly windingDown: boolean;
}

interface Run {
  readonly name: string;
  /** Set once it has exited for good. */
  readonly exit: ContainerExit | undefined;
  readonly restart: End | undefined;
}

/** With `main`, only that container counts. */
export function progressOf(raw: RawPod, main: string | undefined): Progress {
  const { spec, status = {} } = raw;
  const runs = spec.containers.map((container) => runOf(container, status.containerStatuses, raw));
  const failedInit = spec.initContainers
    ?.filter(({ restartPolicy }) => restartPolicy !== 'Always')
    .map((container) => runOf(container, status.initContainerStatuses, raw))
    .find(hasFailed);
  const windingDown = failedInit !== undefined || runs.every(({ exit }) => exit);

  const counted = runs.filter(({ name }) => main === undefined || name === main);
  const preferred = runs.find(({ name }) => name === (main ?? defaultContainerOf(raw)));
  // Another container's error counts only when it is about to fail the pod.
  const failed = failedInit ?? [preferred, ...(windingDown ? counted : [])].find(hasFailed);
  const restart = counted.find((run) => run.restart)?.restart;
  const end = restart ?? (failed ? failureOf(failed) : otherEnd(counted, main, raw));
  return { end: end?.kind === 'succeeded' && wasStopped(counted, raw) ? undefined : end, windingDown };
}

/** Whether a container exited only after the pod's deletion had begun, which shows nothing about its work. */
function wasStopped(runs: readonly Run[], { metadata, status }: RawPod): boolean {
  if (!metadata.deletionTimestamp) return false;
  const deletedAt = timeOf(metadata.deletionTimestamp) - (metadata.deletionGracePeriodSeconds ?? 0) * 1000;
  const lastExit = Math.max(...runs.map(({ exit }) => timeOfExit(exit) ?? 0));
  // Times are in whole seconds, and a cleaner may delete a pod in the second of its success.
  return status?.phase === 'Succeeded' ? lastExit > deletedAt : lastExit >= deletedAt;
}

function otherEnd(counted: readonly Run[], main: string | undefined, { status = {} }: RawPod): End | undefined {
  const exitedZero = counted.every(({ exit }) => exit?.exitCode === 0);
  if (status.phase !== 'Failed') return exitedZero || status.phase === 'Succeeded' ? { kind: 'succeeded' } : undefined;
  // A reason means that the kubelet stopped the pod, and a container that is stopped may well exit 0.
  return { kind: main !== undefined && exitedZero && !status.reason ? 'succeeded' : 'failed' };
}

function hasFailed(run: Run | undefined): boolean {
  return run?.exit !== undefined && run.exit.exitCode !== 0;
}

function failureOf({ name, exit }: Run): End {
  return { kind: 'failed', at: timeOfExit(exit), detail: `container ${name} exited with code ${exit?.exitCode ?? ''}` };
}

function timeOfExit(exit: ContainerExit | undefined): number | undefined {
  return timeOf(exit?.finishedAt) || undefined;
}

function runOf(container: Container, statuses: readonly ContainerStatus[] | undefined, raw: RawPod): Run {
  const { name } = container;
  const status = statuses?.find((each) => each.name === name);
  const exit = exitOf(status);
  const isEnding = !!raw.metadata.deletionTimestamp || ['Failed', 'Succeeded'].includes(raw.status?.phase ?? '');
  const again = exit !== undefined && !isEnding && restartsAfter(exit, container, raw.spec);
  const at = timeOfExit(status?.lastState?.terminated ?? exit);
  return {
    name,
    exit: again ? undefined : exit,
    restart: again || status?.restartCount ? { kind: 'restarted', at } : undefined,
  };
}
