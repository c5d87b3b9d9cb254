// What the evictor would be asked to do in a World.
import type { Action } from '../../src/framework/actions.js';
import { finish } from '../../src/framework/work.js';
import { findersOf, reconcilersOf } from '../../src/planner/parts.js';
import type { PodState, World } from './world.js';

/** An action in one line, with the pod that it is for. */
export function describeAction(action: Action): string {
  if (action.kind === 'event') return `${action.target.name} ${action.reason}: ${action.message}`;
  if (action.kind === 'mark')
    return `${action.target.name} ${Object.values(action.annotations ?? {})
      .map(String)
      .join()}`;
  return 'target' in action ? `${action.target.name} ${action.kind}` : action.kind;
}

/** `evict` has the victims of each alternative, and `record` is that of the first. */
export function findingsOf({ view }: World) {
  return findersOf(view.plugins)
    .flatMap(({ kind, find }) => (kind === 'balance' ? [] : finish(find(view))))
    .map(({ pod, reason, remedy }) => {
      const { evictions = [], actions = [] } = finish(remedy(view));
      return {
        pod: pod.name,
        reason,
        evict: evictions.map(({ victims }) => victims.map(({ name }) => name).join('+')),
        later: evictions[0]?.later?.map(({ name }) => name),
        record: evictions[0]?.record?.map(describeAction).join(),
        actions: actions.map(describeAction).join(),
      };
    });
}

/** What the named reconciler does about a change to the pod. */
export function reconciled({ view, cluster }: World, name: string, uid: string): string {
  const reconciler = reconcilersOf(view.plugins).find((one) => one.name === name)!;
  const keys = [...reconciler.keys({ kind: 'pod', pod: cluster.pods.get(uid)! }, cluster)];
  return keys.flatMap((key) => reconciler.reconcile(key, view).actions.map(describeAction)).join();
}

/** Makes it a pod of this revision of a Deployment. */
export function ofDeployment(name: string, state: PodState = {}, revision = 'v1'): PodState {
  const owner = `${name}-${revision}`;
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: owner, uid: owner, controller: true }];
  return {
    ...state,
    labels: { app: name, 'pod-template-hash': revision, ...state.labels },
    metadata: { ownerReferences, ...state.metadata },
  };
}

/** Metadata of a pod whose grace period ends this many seconds from now. */
export function terminating({ now }: World, seconds = 30): object {
  return { deletionTimestamp: new Date(now + seconds * 1000).toISOString(), deletionGracePeriodSeconds: 30 };
}

/** The status of a pod that kube-scheduler has tried, and that Berth turned away. */
export const UNSCHEDULABLE = {
  conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: 'Berth: waiting' }],
};
