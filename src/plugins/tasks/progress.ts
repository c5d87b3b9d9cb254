// How far the pod of a task has got, from the states of its containers.
import { timeOf } from '../../api/conditions.js';
import type { ContainerStatus, RawPod } from '../../api/manifest.js';
import { TASKS } from '../../api/timing.js';
import { podData, podIndex } from '../../cache/extensions.js';
import { isAlive } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import { TASK } from './keys.js';
import type { TaskJob } from './watches.js';

/** The kubelet's reasons to wait that do not pass by themselves. It alternates between the first two. */
const FAULTS: Readonly<Partial<Record<string, string>>> = {
  ErrImagePull: 'cannot pull its image',
  ImagePullBackOff: 'cannot pull its image',
  ErrImageNeverPull: 'cannot pull its image',
  InvalidImageName: 'has an invalid image name',
  CreateContainerConfigError: 'cannot be created (CreateContainerConfigError)',
  CreateContainerError: 'cannot be created (CreateContainerError)',
};

/** Where a pod is held up, other than in its command. */
export interface Stall {
  /** Follows "its pod". */
  readonly words: string;
  /** False if it may just be slow. */
  readonly fault: boolean;
  readonly since: number;
}

/** Only for the bound pod of a task. */
export const progressOf = podData('task-progress', ({ raw, ours }) => {
  if (!ours || !raw.spec.nodeName || raw.metadata.labels?.[TASK] === undefined) return undefined;
  return {
    initStarted: raw.status?.initContainerStatuses?.some(hasRun) ?? false,
    mainStarted: raw.status?.containerStatuses?.some(hasRun) ?? false,
    stall: stallOf(raw),
  };
});

/** The pods of tasks, finished ones too, under the UID of their Job. */
export const byJob = podIndex((pod) => (pod.labels[TASK] === undefined ? undefined : pod.controller?.uid));

/** Where the Job's pod is stuck, or else when it will count as stuck if it gets no further. */
export function stuckIn(job: TaskJob, { cluster, now }: View): { stall?: Stall; recheckAt?: number } {
  const runner = [...byJob(cluster).get(job.uid)].find(isAlive);
  const stall = runner && progressOf(runner)?.stall;
  if (!stall) return {};
  return stall.fault || now >= stall.since + TASKS.slowMs ? { stall } : { recheckAt: stall.since + TASKS.slowMs };
}

function hasRun({ state, lastState }: ContainerStatus): boolean {
  return (state?.running ?? state?.terminated ?? lastState?.terminated) !== undefined;
}

function stallOf({ spec, status }: RawPod): Stall | undefined {
  const since = timeOf(status?.startTime);
  const stuck = (kind: string, slow: string, { name, state, restartCount = 0 }: ContainerStatus): Stall => {
    const fault = FAULTS[state?.waiting?.reason ?? ''] ?? (restartCount > 0 ? 'keeps restarting' : undefined);
    return fault === undefined
      ? { words: `${slow} the ${kind} ${name}`, fault: false, since }
      : { words: `is stuck in the ${kind} ${name}, which ${fault}`, fault: true, since };
  };
  const mains = status?.containerStatuses ?? [];
  const inits = mains.some(hasRun) ? [] : (spec.initContainers ?? []);
  for (const { name, restartPolicy } of inits) {
    const init = status?.initContainerStatuses?.find((each) => each.name === name);
    const passed = restartPolicy === 'Always' ? init?.started : init?.state?.terminated;
    if (init && !passed) return stuck('init container', 'is still in', init);
  }
  const waiting = mains.find((main) => !hasRun(main));
  if (waiting) return stuck('container', 'has not started', waiting);
  // An injected proxy that is no native sidecar keeps the pod from ending.
  const ended = mains.find(({ state }) => state?.terminated);
  const running = mains.find(({ state }) => state?.running);
  if (!ended || !running) return undefined;
  const words = `still runs the container ${running.name}, although ${ended.name} has exited`;
  return { words, fault: false, since: timeOf(ended.state?.terminated?.finishedAt) };
}
