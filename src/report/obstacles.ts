// What keeps a waiting pod off the nodes, by the plugins and the planner that `serve` itself uses.
import { formatAmount } from '../api/quantity.js';
import { keyOf } from '../api/refs.js';
import { age, compareNames, count, some } from '../api/text.js';
import { groupBy, idOf } from '../cache/indexes.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import { misfitOf } from '../fit/fit.js';
import { MISFITS } from '../fit/misfits.js';
import { matchesNode, toleratesNode } from '../fit/node-fit.js';
import type { View } from '../framework/plugin.js';
import { cause, type Cause } from '../framework/report.js';
import { finish } from '../framework/work.js';
import { isBarred, preFilter, suitableNodes, whyUnsuited, type Filters } from '../planner/filter.js';
import { blockerOf, plan } from '../planner/planner.js';
import { reasonOf, standingOf } from '../planner/pod-group.js';
import { tierOf } from '../queue/order.js';
import { placesIn } from '../queue/places.js';
import { planInTurn } from '../queue/schedule.js';

const MOST_PARTNERS = 3;

/** Nothing, if the pod could be placed now. With `alone`, as if nobody else were in the queue. */
export function obstaclesOf(pod: Pod, base: View, { alone = false } = {}): Cause[] {
  const standing = standingOf(pod, base);
  const { view, verdict, group } = standing;
  if (verdict.kind === 'wait') return [cause('rule', verdict.reason), ...tooLarge(pod, view)];
  const outcome = finish(pod.ours && !alone ? planInTurn(group, view.fork()) : plan(group.unplaced, view));
  if (outcome.kind === 'placement') return [];
  const blocker = blockerOf(outcome);
  const own = ownObstacles(pod, view);
  return [
    ...(verdict.contested || group.ties.length > 0 || blocker ? [cause('rule', reasonOf(standing, blocker))] : []),
    ...(alone ? [] : queuePlace(pod, base)),
    ...own,
    ...partnerObstacles(group.unplaced, own, view),
  ];
}

/** What keeps the other members off the nodes. Those of a gang mostly share their causes, and each is told once. */
function partnerObstacles(members: readonly Pod[], own: readonly Cause[], view: View): Cause[] {
  const told = new Set(own.map(({ message }) => message));
  // Members with the same needs and claims have the same obstacles, so the first of each kind is asked.
  const kinds = groupBy(members, ({ needs, volumeClaims }) => `${idOf(needs)} ${volumeClaims.join()}`);
  const found: Cause[][] = [];
  for (const [partner] of [...kinds.values()].slice(1)) {
    if (found.length === MOST_PARTNERS) break;
    const causes = ownObstacles(partner, view).filter(({ message }) => told.size < told.add(message).size);
    const lead = `For ${partner.name}, which goes with it: `;
    if (causes.length > 0)
      found.push(causes.map(({ message, fix }) => ({ code: 'partner', message: lead + message, fix })));
  }
  return found.flat();
}

function ownObstacles(pod: Pod, view: View): Cause[] {
  const verdict = preFilter(pod, view);
  if (verdict.kind === 'wait') return [cause('rule', verdict.reason)];
  if (finish(plan([pod], view)).kind === 'placement') return [];
  const general = [...tooLarge(pod, view), ...refusals(pod, verdict, view)];
  return view.plugins.reduce((causes, { report }) => report?.obstacles?.(pod, view, causes) ?? causes, general);
}

export function queuePlace(pod: Pod, view: View): Cause[] {
  const { leads, indexes } = view.memo('names in the queue', () => {
    const { placed } = finish(placesIn(view));
    const members = placed.flatMap(({ unplaced }, index) => unplaced.map(({ uid }) => [uid, index] as const));
    return { leads: placed.map(({ lead }) => lead), indexes: new Map(members) };
  });
  const index = indexes.get(pod.uid);
  if (index === undefined) return [];
  const ahead = leads.slice(0, index);
  const place = `It is number ${index + 1} of ${leads.length} in the GPU queue, after ${age(view.now - pod.created)}`;
  const last = ahead.at(-1);
  if (!last) return [cause('queue', place)];
  const behind = `${place}, behind ${some(ahead.map(keyOf))}`;
  if (isBarred(pod, view)) return [cause('queue', behind)];
  if (tierOf(last, view) <= tierOf(pod, view))
    return [cause('queue', behind, 'wait, or use a higher priorityClassName')];
  return [cause('queue', `${behind}. No priority passes jobs that are expedited or within a guarantee`)];
}

/** Resources of which no single node has enough, although all together have or no node ever could. */
function tooLarge(pod: Pod, view: View): Cause[] {
  const nodes = suitableNodes(pod, view);
  return Object.entries(pod.needs.requests).flatMap(([resource, request]) => {
    const free = (info: NodeInfo): number => Math.max(0, info.free(resource));
    const [largest] = nodes.toSorted((a, b) => free(b) - free(a));
    if (!largest || free(largest) >= request) return [];
    const total = nodes.reduce((sum, info) => sum + free(info), 0);
    const everFits = nodes.some(({ node }) => (node.allocatable[resource] ?? 0) >= request);
    if (total < request && everFits) return [];
    const show = (amount: number): string => `${formatAmount(resource, amount)} ${resource}`;
    const message =
      `Its containers together request ${show(request)}, and a pod cannot span nodes. ` +
      `The largest free node, ${largest.name}, has ${show(free(largest))} free, of ${show(total)} free in total`;
    const isPacked = pod.takesSlot || view.config.scoring === 'pack';
    const pack = isPacked ? '' : '; "scoring: pack" in Berth\'s config keeps whole nodes free';
    const fix = everFits
      ? `request less, split it into several pods, or move pods off a node${pack}`
      : 'request less, split it into several pods, or add a larger node: none is large enough even when empty';
    return cause('too-large', message, fix);
  });
}

/** The nodes, grouped by the first reason that each has to refuse the pod. */
function refusals(pod: Pod, { filters }: Filters, view: View): Cause[] {
  const misfit = misfitOf(pod, view);
  const unmet = (info: NodeInfo): { reason: string; fix?: string } | undefined => {
    const unsuited = whyUnsuited(pod, info.node, view);
    if (unsuited !== undefined) return { reason: unsuited };
    // What else is wrong with a node that the pod does not select is beside the point.
    if (!matchesNode(pod.needs, info.node)) return MISFITS.selector;
    const filter = toleratesNode(pod.needs, info.node) ? filters.find(({ allows }) => !allows(info)) : undefined;
    return filter ? { reason: `it needs ${filter.reason}` } : misfit(info);
  };
  const byReason = new Map<string, { fix?: string; names: string[] }>();
  for (const info of view.nodeInfos()) {
    const found = unmet(info);
    if (!found) continue;
    const group = byReason.get(found.reason) ?? { fix: found.fix, names: [] };
    group.names.push(info.name);
    byReason.set(found.reason, group);
  }
  return [...byReason].map(([reason, { fix, names }]) =>
    cause('nodes', `${count(names.length, 'node')} (${some(names.sort(compareNames))}): ${reason}`, fix),
  );
}
