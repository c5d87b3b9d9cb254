// What users are told of a workload that would not start as they expect.
import { isUnschedulable, type Pod } from '../../cache/pod.js';
import { act, NOTHING, warn } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { advice, cause, type Draft, type Warning } from '../../framework/report.js';
import { OPERATORS, originOf } from '../../lifecycle/operators.js';
import { gangOf } from './gangs.js';
import { GANG_SIZE, membershipOf } from './keys.js';
import { chargeOf, describeLimit, limitsOn } from './quota.js';
import { findWorkload, readLayout, WORKLOADS, type Workload } from './workloads.js';

const ADD_GANG = `add the annotation "${GANG_SIZE}: auto" to each of its pod templates`;
const noGang = (kind: string): string =>
  `The ${kind} has no gang, so some of its pods can hold GPUs while the others wait`;

function lacksGang({ withoutGang }: Pick<Workload, 'withoutGang'>, { config }: View): boolean {
  return withoutGang?.includes(config.schedulerName) ?? false;
}

/** The pod's workload, if that is an operator's, names Berth and declares no gang. */
function workloadWithoutGang(pod: Pod, view: View): Workload | undefined {
  const origin = pod.ours && !membershipOf(pod) ? originOf(pod.labels) : undefined;
  const workload = origin && findWorkload(origin.kind, pod.namespace, origin.workload, view.cluster);
  return typeof workload === 'object' && lacksGang(workload, view) ? workload : undefined;
}

export function withoutGang(pod: Pod, view: View): Warning[] {
  const workload = workloadWithoutGang(pod, view);
  return workload ? [cause('no-gang', noGang(workload.kind), ADD_GANG)] : [];
}

/** The Events that go with the warnings. Each key is the UID of a pod. */
export const gangAdvice: Reconciler = {
  name: 'gang-advice',
  keys(change, cluster) {
    const workload = WORKLOADS.map((each) => each.changed(change)).find(Boolean);
    // The watch can show a pod before its workload.
    const pods =
      change.kind === 'pod'
        ? [change.pod]
        : workload?.withoutGang?.length
          ? cluster.byNamespace.get(workload.namespace)
          : [];
    return [...pods]
      .filter((pod) => pod.ours && (membershipOf(pod) ? pod.controller?.kind === 'ReplicaSet' : originOf(pod.labels)))
      .map(({ uid }) => uid);
  },
  reconcile(uid, view) {
    const pod = view.cluster.pods.get(uid);
    if (!pod) return NOTHING;
    const workload = workloadWithoutGang(pod, view);
    if (workload) return act(warn(workload, 'NoGang', `${noGang(workload.kind)}; ${ADD_GANG}`));
    const gang = isUnschedulable(pod) && !membershipOf(pod)?.byName ? gangOf(pod, view.cluster) : undefined;
    if (gang?.bound.length !== 0 || gang.starters.every(({ controller }) => controller?.uid === pod.controller?.uid))
      return NOTHING;
    const message = `Gang ${gang.name} has not started, and this rollout makes too few new pods to start without old ones; set the Deployment's strategy to Recreate`;
    return gang.starters[0]?.uid === uid ? act(warn(pod, 'RolloutBlocked', message)) : NOTHING;
  },
};

interface Counts {
  readonly replicas?: number;
  readonly parallelism?: number;
  readonly completions?: number;
  readonly podManagementPolicy?: string;
}

/** How many pods of the draft's own template its gang needs at once. */
function podsNeeded({ pod, owners: [owner] }: Draft): number {
  const membership = membershipOf(pod);
  if (!membership || !owner) return 0;
  const operator = OPERATORS.find(({ kind }) => kind === owner.kind);
  const { role } = originOf(pod.labels) ?? {};
  const { replicas = 1, parallelism = 1, completions = Infinity } = (owner.spec ?? {}) as Counts;
  const ofOperator = operator && readLayout(operator, owner).roles.find(({ name }) => name === role)?.pods;
  const made = ofOperator ?? (owner.kind === 'Job' ? Math.min(parallelism, completions) : replicas);
  return Math.min(made, membership.size ?? made);
}

function overQuota(draft: Draft, { cluster }: View): Warning[] {
  const pods = podsNeeded(draft);
  const limits = pods > 1 ? limitsOn(chargeOf(draft.pod), draft.pod.namespace, cluster) : [];
  const never = limits.find(({ each, hard }) => pods * each > hard);
  const limit = never ?? limits.find(({ each, hard, used }) => used + pods * each > hard);
  if (!limit) return [];
  const message = `Its gang needs ${pods} pods at once, and ${describeLimit(limit)}`;
  return never
    ? [cause('workload', `${message}, which is too little for them`, 'raise the quota, or make the gang smaller')]
    : [advice('workload', `${message}, of which too much is in use`, 'wait for other pods to end, or raise the quota')];
}

export function gangWarnings(draft: Draft, view: View): Warning[] {
  const {
    pod,
    owners: [owner],
  } = draft;
  const operator = OPERATORS.find(({ kind }) => kind === owner?.kind);
  if (!membershipOf(pod))
    return operator && lacksGang(readLayout(operator, owner), view)
      ? [advice('no-gang', noGang(operator.kind), ADD_GANG)]
      : [];
  const isOneByOne = owner?.kind === 'StatefulSet' && (owner.spec as Counts).podManagementPolicy !== 'Parallel';
  if (isOneByOne && podsNeeded(draft) > 1) {
    const message = `Its gang waits for pods that the StatefulSet makes only after the first is Ready, so ${GANG_SIZE} is never reached`;
    return [cause('rule', message, 'set podManagementPolicy: Parallel')];
  }
  return overQuota(draft, view);
}
