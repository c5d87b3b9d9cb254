// Running pods whose own required affinities no longer hold.
import { affinityCheck, avoided } from '../../fit/affinity.js';
import { matchesNode } from '../../fit/node-fit.js';
import { byQueueOrder, isAlive, workloadOf, type Pod } from '../../cache/pod.js';
import { keyOf } from '../../api/refs.js';
import { warn } from '../../framework/actions.js';
import { first, usableSites } from '../../framework/admission.js';
import { anchorOf } from '../../framework/eviction.js';
import type { Finding, Remedy, View } from '../../framework/plugin.js';

type Violation = Pick<Finding, 'reason' | 'message'>;

/** Judges the sample, and any pod of its namespace with the same pod affinities. */
function judgeOf(sample: Pod, view: View): (pod: Pod) => Violation | undefined {
  const attractedNow = affinityCheck(sample, view);
  const attractedSoon = affinityCheck(sample, view, isAlive);
  // A terminating pod is no cause for an eviction, whichever way it counts.
  const avoids = avoided(sample, view, (other) => isAlive(other) && other.nodeName !== undefined);
  return (pod) => {
    const node = pod.nodeName !== undefined && isAlive(pod) ? view.siteOf(pod)?.node : undefined;
    if (!node) return undefined;
    if (!matchesNode(pod.needs, node)) {
      return {
        reason: 'node-affinity',
        message: `Node ${node.name} no longer meets the node selector or affinity of ${pod.name}`,
      };
    }
    if (!attractedNow(node, pod) && !attractedSoon(node, pod)) {
      return { reason: 'pod-affinity', message: `No pod near node ${node.name} meets the pod affinity of ${pod.name}` };
    }
    const [other] = avoids(node, pod);
    return (
      other && {
        reason: 'pod-anti-affinity',
        message: `${keyOf(other)} breaks the anti-affinity of ${pod.name} on node ${node.name}`,
      }
    );
  };
}

/** The least important pod comes first: of two that conflict, it is the one that goes. */
export function affinityFindings(view: View): Finding[] {
  const findings: Finding[] = [];
  for (const [, alike] of view.cluster.enforcing.entries()) {
    let judge: ReturnType<typeof judgeOf> | undefined;
    for (const pod of alike) {
      const violation = (judge ??= judgeOf(pod, view))(pod);
      if (violation)
        findings.push({ ...violation, key: `pod/${pod.uid}`, pod, remedy: (now) => remedyFor(pod.uid, now) });
    }
  }
  return findings.sort((a, b) => byQueueOrder(b.pod, a.pod));
}

function remedyFor(uid: string, view: View): Remedy {
  const pod = view.cluster.pods.get(uid);
  const violation = pod?.intent.requiredDuringExecution && judgeOf(pod, view)(pod);
  if (!pod || !violation) return {};
  const strict = pod.intent.requiredDuringExecution === 'strict';
  const obstacle =
    anchorOf(pod) ?? (strict || isReplaceable(pod, view) ? undefined : 'no node could take its replacement');
  if (obstacle === undefined) return { evictions: [{ victims: [pod], why: violation.message }] };
  return { actions: [warn(pod, 'CannotRepair', `${violation.message}. It is not evicted: ${obstacle}`)] };
}

function isReplaceable(pod: Pod, base: View): boolean {
  const view = base.fork();
  const place = (replaced: Pod): boolean => {
    view.unseat(replaced);
    const site = first(usableSites(replaced, view, { counts: (other) => isAlive(other) || view.isMoved(other.uid) }));
    if (site) view.seat(replaced, site.name);
    return site !== undefined;
  };
  // Pods that are on the move already need room too, or two evictions would count on the same place.
  for (const [, alike] of view.cluster.enforcing.entries()) {
    const pods = [...alike];
    const unplaced = pods.filter((other) => isAlive(other) && view.seatOf(other) === undefined);
    for (const other of [...unplaced, ...notYetReplaced(pods, view.now)]) place(other);
  }
  return place(pod);
}

/** The terminating pods whose replacements do not exist yet, so that they have to stand in for them. */
function notYetReplaced(pods: readonly Pod[], now: number): Pod[] {
  const deletedAt = ({ deletesAt = Infinity, graceMs }: Pod): number => deletesAt - graceMs;
  const terminating = pods.filter(({ deletesAt = 0 }) => deletesAt > now).sort((a, b) => deletedAt(b) - deletedAt(a));
  const unmatched = new Set(terminating.length > 0 ? pods.filter(isAlive) : []);
  return terminating.filter((old) => {
    const successor = [...unmatched].find(
      (pod) => pod.created >= deletedAt(old) && workloadOf(pod) === workloadOf(old),
    );
    return !(successor && unmatched.delete(successor));
  });
}
