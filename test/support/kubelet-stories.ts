// How a kubelet reports a pod's life. The real kubelet and the simulated one are both held to these.
import { expect } from '@jest/globals';
import type { KubeObject } from '../../src/sandbox/client.js';
import { conditionOf, type LivePod, type PodListener } from '../../src/sandbox/pod-watch.js';
import { pod } from './manifests.js';
import { until } from './until.js';

/** What a story needs of a cluster. */
interface Stage {
  create(manifest: KubeObject): Promise<unknown>;
  patch(kind: string, name: string, patch: object): Promise<unknown>;
  delete(kind: string, name: string): Promise<unknown>;
  onPod(listener: PodListener): unknown;
}

type Step = { sees: string } | { exit: string; code: number } | 'deadline' | 'delete';

export interface Story {
  readonly title: string;
  readonly spec: object;
  /** A kubelet may write other statuses between the ones that are seen here. */
  readonly steps: readonly Step[];
  /** The least time from the last thing done to the last status. */
  readonly takesMs?: number;
}

// On a real node, `app` runs until it is told to exit. A simulated one reads the `sleep`.
const container = (name: string, fields: object = {}) => ({
  name,
  image: 'example.com/app:1',
  command: ['sh', '-c', 'exec app # sleep infinity'],
  ...fields,
});
const DEAF = { command: ['sh', '-c', "trap '' TERM; sleep 3600"] };
const POLITE = { command: ['sh', '-c', "trap 'exit 0' TERM; sleep 3600 & wait"] };
const SLOW_TO_STOP = { terminationGracePeriodSeconds: 3, containers: [container('a'), container('b', DEAF)] };

export const STORIES: readonly Story[] = [
  {
    title: 'containers end one by one, then the sidecar, and then the phase follows',
    spec: {
      initContainers: [container('side', { restartPolicy: 'Always' })],
      containers: [container('a'), container('b')],
    },
    steps: [
      { sees: 'Running Ready side=running a=running b=running' },
      { exit: 'a', code: 3 },
      { sees: 'Running side=running a=3 b=running' },
      { exit: 'b', code: 0 },
      { sees: 'Running side=running a=3 b=0' },
      { sees: 'Failed side=143 a=3 b=0' },
    ],
  },
  {
    title: 'the only container shows its exit before the phase does',
    spec: { containers: [container('a')] },
    steps: [
      { sees: 'Running Ready a=running' },
      { exit: 'a', code: 0 },
      { sees: 'Running a=0' },
      { sees: 'Succeeded a=0' },
    ],
  },
  {
    title: 'a restart shows first as an exit',
    spec: { restartPolicy: 'OnFailure', containers: [container('a')] },
    steps: [
      { sees: 'Running Ready a=running' },
      { exit: 'a', code: 2 },
      { sees: 'Running a=2' },
      { sees: 'Running Ready a=running,restarts:1,last:2' },
    ],
  },
  {
    title: 'init containers run in order, and one that fails fails the pod',
    spec: { initContainers: [container('i'), container('j')], containers: [container('a')] },
    steps: [
      { sees: 'Pending i=running j=PodInitializing a=PodInitializing' },
      { exit: 'i', code: 0 },
      { sees: 'Pending i=0 j=running a=PodInitializing' },
      { exit: 'j', code: 1 },
      { sees: 'Pending i=0 j=1 a=PodInitializing' },
      { sees: 'Failed i=0 j=1 a=PodInitializing' },
    ],
  },
  {
    title: 'a deadline ends readiness at once, and grants the termination grace',
    spec: SLOW_TO_STOP,
    steps: [
      { sees: 'Running Ready a=running b=running' },
      'deadline',
      { sees: 'Running a=running b=running' },
      { sees: 'Failed DeadlineExceeded a=143 b=137' },
    ],
    takesMs: 2000,
  },
  {
    title: 'a deletion grants the termination grace',
    spec: SLOW_TO_STOP,
    steps: [{ sees: 'Running Ready a=running b=running' }, 'delete', { sees: 'Failed a=143 b=137' }],
    takesMs: 2000,
  },
  {
    title: 'a deleted pod that exits 0 has succeeded',
    spec: { containers: [container('a', POLITE)] },
    steps: [{ sees: 'Running Ready a=running' }, 'delete', { sees: 'Succeeded a=0' }],
  },
];

export async function play(
  { spec, steps, takesMs = 0 }: Story,
  name: string,
  stage: Stage,
  exit: (container: string, code: number) => Promise<unknown>,
): Promise<void> {
  const seen: string[] = [];
  stage.onPod((now) => now.metadata.name === name && seen.push(summaryOf(now)));
  await stage.create(pod(name, { spec: { schedulerName: 'default-scheduler', ...spec } }));
  let position = 0;
  let actedAt = 0;
  for (const step of steps) {
    if (typeof step === 'object' && 'sees' in step) {
      const found = () => {
        expect(seen.slice(position)).toContain(step.sees);
        return seen.indexOf(step.sees, position) + 1;
      };
      position = await until(`${name} shows its next status`, found, 60_000);
      continue;
    }
    actedAt = performance.now();
    if (step === 'deadline') await stage.patch('Pod', name, { spec: { activeDeadlineSeconds: 1 } });
    else if (step === 'delete') await stage.delete('Pod', name);
    else await exit(step.exit, step.code);
  }
  expect(performance.now() - actedAt).toBeGreaterThanOrEqual(takesMs);
}

interface State {
  readonly waiting?: { readonly reason: string };
  readonly terminated?: { readonly exitCode: number };
}

export interface ContainerStatus {
  readonly name: string;
  readonly containerID?: string;
  readonly restartCount: number;
  readonly state: State & { readonly running?: object };
  readonly lastState: State;
}

/** Those of its init containers first. */
export function containersOf(of: LivePod | undefined): ContainerStatus[] {
  const status = of?.status as
    Partial<Record<'initContainerStatuses' | 'containerStatuses', ContainerStatus[]>> | undefined;
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

function summaryOf(of: LivePod): string {
  const containers = containersOf(of).map(({ name, state, lastState, restartCount }) => {
    const restarts = restartCount > 0 ? `,restarts:${restartCount},last:${lastState.terminated?.exitCode}` : '';
    return `${name}=${state.terminated?.exitCode ?? state.waiting?.reason ?? 'running'}${restarts}`;
  });
  const ready = conditionOf(of, 'Ready')?.status === 'True' && 'Ready';
  return [of.status.phase, of.status.reason, ready, ...containers].filter(Boolean).join(' ');
}
