// How a task shares volume claims with the pods that use them. kube-scheduler would send it to a node where a
// ReadWriteOnce volume cannot be attached, and would preempt for a ReadWriteOncePod one.
import type { Template } from '../../api/manifest.js';
import type { Cluster } from '../../cache/cluster.js';
import { podIndex } from '../../cache/extensions.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { isFinished, type Pod } from '../../cache/pod.js';
import type { VolumeClaim } from '../../cache/storage.js';
import { hasUnboundVolume } from '../../fit/volumes.js';
import type { Filter, View } from '../../framework/plugin.js';
import { TASK, waitingByRevision } from './keys.js';
import { revisionByUid } from './revisions.js';
import { jobs } from './watches.js';

/** The unfinished pods that have a claim, under their namespace. */
const claimants = podIndex((pod) => (pod.volumeClaims.length > 0 && !isFinished(pod) ? pod.namespace : undefined));

/** The pods with a node that use the claim, if only one pod or only one node may use it. */
function usersOf(namespace: string, claim: string, limit: VolumeClaim['limit'], view: View): Pod[] {
  if (view.cluster.volumeClaims.get(`${namespace}/${claim}`)?.limit !== limit) return [];
  return [...claimants(view.cluster).get(namespace)].filter(
    (pod) => pod.volumeClaims.includes(claim) && view.nodeOf(pod) !== undefined,
  );
}

/** Why a task with this pod cannot have one of its claims on any node for now, if so. */
export function claimObstacle({ spec }: Template, namespace: string, view: View): string | undefined {
  for (const claim of spec.volumes?.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []) ?? []) {
    const [user] = usersOf(namespace, claim, 'one pod', view);
    if (user) return `it needs the ReadWriteOncePod claim ${claim}, which pod ${user.name} uses`;
  }
  return undefined;
}

export function isTaskWithClaims({ labels, volumeClaims }: Pod): boolean {
  return labels[TASK] !== undefined && volumeClaims.length > 0;
}

/** The nodes that the claims of a task's pod leave it. Undefined if they rule out none. */
export function claimFilter(pod: Pod, view: View): Filter | undefined {
  const rules = rulesFor(pod, view);
  if (rules.length === 0) return undefined;
  const reasonOf = (all: readonly Rule[]): string => all.map(({ reason }) => reason).join(' and ');
  return {
    kind: 'nodes',
    reason: reasonOf(rules),
    allows: (info) => rules.every(({ allows }) => allows(info)),
    isStillValid: (later) => reasonOf(rulesFor(pod, later)) === reasonOf(rules),
  };
}

type Rule = Pick<Filter, 'reason' | 'allows'>;

function rulesFor(pod: Pod, view: View): Rule[] {
  const attached = pod.volumeClaims.flatMap((claim) => {
    const users = usersOf(pod.namespace, claim, 'one node', view);
    // One that has not started may itself be waiting for the volume on a wrong node.
    const running = users.filter(({ phase }) => phase === 'Running');
    const nodes = new Set((running.length > 0 ? running : users).map((user) => view.nodeOf(user)));
    const reason = `node ${[...nodes].sort().slice(0, 3).join(' or ')}, where its ReadWriteOnce claim ${claim} is in use`;
    return nodes.size > 0 ? { reason, allows: ({ name }: NodeInfo) => nodes.has(name) } : [];
  });
  return [...attached, ...firstUseRule(pod, view.cluster)];
}

/** A new volume is made near its first pod. A copy asks for no GPU, so it could leave the volume where no replica can run. */
function firstUseRule(pod: Pod, cluster: Cluster): Rule[] {
  const owner = jobs(cluster).get(`${pod.namespace}/${pod.controller?.name ?? ''}`)?.owner;
  const replicas = [...waitingByRevision(cluster).get(revisionByUid(owner, cluster)?.key ?? '')];
  const volumeClaims = pod.volumeClaims.filter((claim) => replicas.some((each) => each.volumeClaims.includes(claim)));
  const [replica] = replicas;
  if (!replica || !hasUnboundVolume({ ...pod, volumeClaims }, cluster)) return [];
  const requests = Object.entries(replica.needs.requests);
  return [
    {
      reason: 'a node that is large enough for its replicas, since their volume will be made there',
      allows: ({ node }) => requests.every(([resource, amount]) => amount <= (node.allocatable[resource] ?? 0)),
    },
  ];
}
