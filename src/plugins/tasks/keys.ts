// What a pod says about its tasks, and what Berth has stored on it.
import { z } from 'zod';
import { PREFIX, type Keys } from '../../api/keys.js';
import type { RawPod } from '../../api/manifest.js';
import { RecordFormat } from '../../api/records.js';
import { podData, podIndex, type PodSource } from '../../cache/extensions.js';
import { isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import { exitOf, restartsAfter } from '../../lifecycle/restarts.js';
import { PEER_KEYS } from '../../lifecycle/workloads.js';
import { parseTask, type Task } from './task.js';

export const TASK = `${PREFIX}task`;
export const TASK_FOR = `${PREFIX}task-for`;
/** On the pod of a run-once task: the UID of its workload, under the label for that kind. */
export const OF_WORKLOAD = { Deployment: `task.${PREFIX}deployment`, StatefulSet: `task.${PREFIX}statefulset` };
export const CONFIGURED = `${PREFIX}configured`;
export const RUN_ONCE = `${PREFIX}run-once`;

/** Parsing YAML blocks the process. */
export const TASK_LIMIT = { length: 8192, fix: 'put the task in a PodTemplate' };

export const KEYS: Keys = {
  ...PEER_KEYS,
  /** Berth writes it on a task's Job and pod: `run-once` or `run-after-ready`. */
  task: { place: 'label', made: true },
  /** Berth writes it on the pod of a `run-after-ready` task: the replica's UID. */
  'task-for': { place: 'label' },
  /** A task, written as YAML, that runs once for each revision, before its first pod. */
  'run-once': { place: 'annotation', limit: TASK_LIMIT, onlyFor: 'Deployments and StatefulSets' },
  /** A task, written as YAML, that runs beside each replica once that is ready. */
  'run-after-ready': { place: 'annotation', limit: TASK_LIMIT },
  /** The pod's `run-after-ready` task has succeeded. A readiness gate can name it. */
  configured: { place: 'condition' },
};

/** How often the replica had restarted when its task succeeded. */
export const configuredRecord = new RecordFormat('configured', z.object({ restarts: z.number() }));

/** Undefined for a pod without a task. */
export const tasksOf = podData('tasks', (source) => {
  const { keys, raw, ours } = source;
  const gated = raw.spec.readinessGates?.some(({ conditionType }) => conditionType === CONFIGURED) ?? false;
  if (gated && ours && raw.metadata.annotations?.[`${PREFIX}run-after-ready`] === undefined) {
    keys.problem(`the readiness gate ${CONFIGURED} needs the annotation ${PREFIX}run-after-ready`);
  }
  const [runOnce, runAfterReady] = [readTask('run-once', source), readTask('run-after-ready', source)];
  const configured = keys.record(configuredRecord);
  return (runOnce ?? runAfterReady) && { runOnce, runAfterReady, configured, gated, restarting: isRestarting(raw) };
});

/** A main container has exited and will run again. */
function isRestarting({ spec, status }: RawPod): boolean {
  return spec.containers.some((container) => {
    const exit = exitOf(status?.containerStatuses?.find(({ name }) => name === container.name));
    return exit !== undefined && restartsAfter(exit, container, spec);
  });
}

function readTask(key: string, { keys, raw }: PodSource): Task | undefined {
  const text = keys.text(key);
  if (text === undefined) return undefined;
  const task = parseTask(text);
  if (typeof task === 'string') {
    keys.fault(key, task);
    return undefined;
  }
  if (task.source.kind === 'template') return task;
  const check = (
    what: string,
    named: readonly string[] = [],
    present: readonly { readonly name: string }[] = [],
  ): void => {
    const names = present.map(({ name }) => name);
    const unknown = named.find((name) => !names.includes(name));
    const fix = names.length > 0 ? `use one of ${names.join(', ')}` : 'the pod has none';
    if (unknown !== undefined) keys.fault(key, `names the ${what} "${unknown}"; ${fix}`);
  };
  check('container', task.container === undefined ? [] : [task.container], raw.spec.containers);
  check('init container', task.initContainers, raw.spec.initContainers);
  check('volume', task.volumes, raw.spec.volumes);
  return task;
}

export function runOnceOf(pod: Pod): Task | undefined {
  return tasksOf(pod)?.runOnce;
}

export function runAfterReadyOf(pod: Pod): Task | undefined {
  return tasksOf(pod)?.runAfterReady;
}

/** The live pods that have a task, all under the empty key. */
export const withTasks = podIndex((pod) => (tasksOf(pod) && isAlive(pod) ? '' : undefined));
/** The pods that wait for a run-once task, under the key of their revision. */
export const waitingByRevision = podIndex((pod) => (runOnceOf(pod) && isWaiting(pod) ? revisionKeyOf(pod) : undefined));

/** The UID of the pod's ReplicaSet. A StatefulSet's pod knows its ControllerRevision only by name. */
export function revisionKeyOf({ controller, labels }: Pod): string | undefined {
  if (controller?.kind !== 'StatefulSet') return controller?.uid;
  return `${controller.uid}/${labels['controller-revision-hash'] ?? ''}`;
}
