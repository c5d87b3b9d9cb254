// Running pods whose own required affinities no longer hold.
import { keyOf } from '../../api/refs.js';
import { byQueueOrder, isAlive, workloadOf, type Pod } from '../../cache/pod.js';
import { affinityCheck, avoided } from '../../fit/affinity.js';
import { mayMislead, misleadCheck } from '../../fit/namespaces.js';
import { matchesNode, toleratesNode } from '../../fit/node-fit.js';
import { warn } from '../../framework/actions.js';
import type { Finding, Remedy, View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { whyImmovable } from '../../lifecycle/eviction.js';
import { plan, type Outcome } from '../../planner/planner.js';
import { enforcementOf, enforcing, isRunning } from './enforced.js';

export const REASONS = ['node-affinity', 'pod-affinity', 'pod-anti-affinity'];

type Violation = Pick<Finding, 'reason' | 'message'>;

/** Judges the sample, and any pod of its namespace with the same pod affinities. */
function judgeOf(sample: Pod, view: View): (pod: Pod) => Violation | undefined {
  const attractedNow = affinityCheck(sample, view);
  const attractedSoon = affinityCheck(sample, view, isAlive);
  // A terminating pod is no cause for an eviction, whichever way it counts.
  const avoids = avoided(sample, view, isRunning);
  return (pod) => {
    const node = isRunning(pod) ? view.nodeInfoOf(pod)?.node : undefined;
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
    const other = avoids(node, pod);
    if (!other) return undefined;
    // This goes into the pod's Events, which its tenant reads.
    const who = other.namespace === pod.namespace ? keyOf(other) : 'A pod of another namespace';
    return {
      reason: 'pod-anti-affinity',
      message: `${who} breaks the anti-affinity of ${pod.name} on node ${node.name}`,
    };
  };
}

/** The least important pod comes first: of two that conflict, it is the one that goes. */
export function* findViolations(view: View): Work<Finding[]> {
  const findings = new Map<string, Finding>();
  for (const [, alike] of [...enforcing(view.cluster).entries()]) {
    let judge: ReturnType<typeof judgeOf> | undefined;
    for (const pod of [...alike]) {
      const violation = (judge ??= judgeOf(pod, view))(pod);
      const key = `pod/${pod.uid}`;
      if (violation) findings.set(key, { ...violation, key, pod, remedy: (now) => remedyFor(pod.uid, now) });
      yield;
    }
  }
  return [...findings.values()].sort((a, b) => byQueueOrder(b.pod, a.pod));
}

function* remedyFor(uid: string, view: View): Work<Remedy> {
  const pod = view.cluster.pods.get(uid);
  const violation = pod && enforcementOf(pod) && judgeOf(pod, view)(pod);
  if (!pod || !violation) return {};
  const refusal = (obstacle: string): Remedy => ({
    actions: [warn(pod, 'CannotRepair', `${violation.message}. It is not evicted: ${obstacle}`)],
  });
  const immovable = whyImmovable(pod);
  if (immovable !== undefined) return refusal(immovable);
  if (yield* mayComeBackWrong(pod, view)) {
    return refusal(
      'kube-scheduler 1.34 takes its namespaceSelector to select every namespace, and could misplace its replacement too; ' +
        'add an Exists expression for kubernetes.io/metadata.name to that selector',
    );
  }
  if (enforcementOf(pod) !== 'strict') {
    const nowhere = refusal('no node could take its replacement');
    const alone = yield* replacer(view)(pod);
    // A pod that is on the move may be the anchor that this one lacks.
    if (alone.kind === 'unfit' && pod.needs.affinity.length === 0) return { ...nowhere, unfit: alone };
    if (!(yield* fitsAfterOthers(pod, view))) return { ...nowhere, unfit: alone.kind === 'unfit' ? alone : undefined };
  }
  return { evictions: [{ victims: [pod], why: violation.message }] };
}

/** Berth keeps its own pods from the nodes that kube-scheduler passes by mistake. It has no say for other pods. */
function* mayComeBackWrong(pod: Pod, view: View): Work<boolean> {
  if (pod.ours || !mayMislead(pod)) return false;
  const isMisled = misleadCheck(pod, view);
  for (const node of [...view.cluster.nodes.values()]) {
    if (matchesNode(pod.needs, node) && toleratesNode(pod.needs, node) && isMisled(node)) return true;
    yield;
  }
  return false;
}

/** Places one pod's replacement after another in a what-if. */
function replacer(base: View): (pod: Pod) => Work<Outcome> {
  const view = base.fork();
  const counts = (other: Pod): boolean => isAlive(other) || view.isMoved(other.uid);
  return function* (pod) {
    view.forget(pod);
    const outcome = yield* plan([pod], view, { counts, forEviction: true });
    if (outcome.kind === 'placement') for (const { node } of outcome.assignments) view.assume(pod, node);
    return outcome;
  };
}

/** Pods that are on the move already need room too, or two evictions would count on the same place. */
function* fitsAfterOthers(pod: Pod, view: View): Work<boolean> {
  const replace = replacer(view);
  for (const [, alike] of [...enforcing(view.cluster).entries()]) {
    const pods = [...alike];
    const unplaced = pods.filter((other) => isAlive(other) && view.nodeOf(other) === undefined);
    const hopeless = new Set<Pod['needs']>();
    for (const other of [...unplaced, ...notYetReplaced(pods, view.now)]) {
      if (hopeless.has(other.needs)) continue;
      if ((yield* replace(other)).kind === 'unfit' && other.volumeClaims.length === 0) hopeless.add(other.needs);
    }
  }
  return (yield* replace(pod)).kind === 'placement';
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
