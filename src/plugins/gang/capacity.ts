// Whether a gang could start on these nodes if they were empty, by arithmetic alone.
import type { Cluster } from '../../cache/cluster.js';
import { podIndex, untilNodesChange } from '../../cache/extensions.js';
import { idOf } from '../../cache/indexes.js';
import { weightOf, type Needs } from '../../cache/needs.js';
import type { Node } from '../../cache/node.js';
import { isAlive, takesOwnSlot, type Pod } from '../../cache/pod.js';
import { matchesNode, toleratesNode } from '../../fit/node-fit.js';
import type { Topology, View } from '../../framework/plugin.js';
import type { Gang } from './gang.js';
import { membershipOf, NAME } from './keys.js';

/** Each shape of pod costs a look at every node, so only the first few are counted, and none with large selectors. */
const MOST_SHAPES = 4;

function podsThatFit(needs: Needs, node: Node): number {
  if (!toleratesNode(needs, node) || !matchesNode(needs, node)) return 0;
  const most = Object.entries(needs.requests).map(([name, amount]) => (node.allocatable[name] ?? 0) / amount);
  return Math.floor(Math.min(node.allocatable.pods ?? 0, ...most));
}

/** How many such pods the nodes hold, and how many if each takes a slot. */
interface Capacity {
  plain: number;
  withSlot: number;
}

function capacities(needs: Needs, { nodes }: Cluster, domainOf: (node: Node) => string | undefined): Capacity[] {
  const byDomain = new Map<string, Capacity>();
  for (const node of nodes.values()) {
    const [domain, pods] = [domainOf(node), podsThatFit(needs, node)];
    if (domain === undefined) continue;
    const { plain = 0, withSlot = 0 } = byDomain.get(domain) ?? {};
    byDomain.set(domain, { plain: plain + pods, withSlot: withSlot + Math.min(pods, node.slots) });
  }
  return [...byDomain.values()];
}

const wholeCapacity = untilNodesChange((needs: Needs, cluster: Cluster) => capacities(needs, cluster, () => ''));

const allSlots = untilNodesChange(({ nodes }: Cluster) =>
  [...nodes.values()].reduce((sum, { slots }) => sum + slots, 0),
);

/** Whether the pods of some shape fit none of the domains. */
function outnumber(all: readonly Pod[], domains: (needs: Needs) => readonly Capacity[]): boolean {
  return [...new Set(all.map(({ needs }) => needs))].slice(0, MOST_SHAPES).some((needs) => {
    if (weightOf(needs) > 1) return false;
    const pods = all.filter((pod) => pod.needs === needs);
    const slots = pods.filter(takesOwnSlot).length;
    return domains(needs).every(({ plain, withSlot }) => pods.length > plain || slots > withSlot);
  });
}

/** The pods that another plugin keeps in one domain with this one. */
function confinedWith(pod: Pod, view: View): { pods: readonly Pod[]; topology: Topology } | undefined {
  for (const plugin of view.plugins) {
    const companions = plugin.name === NAME ? undefined : plugin.podGroup?.(pod, view);
    const verdict = companions && plugin.preFilter?.(pod, view);
    if (companions && verdict?.kind === 'nodes' && verdict.topology)
      return { pods: companions.pods, topology: verdict.topology };
  }
  return undefined;
}

const known = untilNodesChange((): { neverFits?: boolean } => ({}));

export function neverFits(gang: Gang, view: View): boolean {
  return (known(gang, view.cluster).neverFits ??= isTooLarge(gang, view));
}

function isTooLarge(gang: Gang, view: View): boolean {
  const { cluster } = view;
  const [first] = gang.starters;
  if (!first) return false;
  // A Job makes its pods a few at a time, all alike. Its first are told the truth without waiting for the last.
  const isOneJob = first.controller?.kind === 'Job' && !membershipOf(first)?.byName && !membershipOf(first)?.workload;
  const all = isOneJob ? [...gang.starters, ...Array<Pod>(gang.missing).fill(first)] : gang.starters;
  if (all.filter(takesOwnSlot).length > allSlots(cluster, cluster)) return true;
  if (outnumber(all, (needs) => wholeCapacity(needs, cluster))) return true;
  const confined = gang.isShort ? undefined : confinedWith(first, view);
  if (!confined) return false;
  const pods = confined.pods.filter((pod) => gang.isStarter(pod));
  return outnumber(pods, (needs) => capacities(needs, cluster, (node) => confined.topology.domainOf(node)));
}

const endlessHolders = podIndex((pod) =>
  pod.endless && takesOwnSlot(pod) && pod.nodeName !== undefined && isAlive(pod) ? '' : undefined,
);

/** Whether the gang needs slots that pods hold which never end by themselves, such as notebooks and servers. */
export function waitsForEndlessPods({ starters, bound }: Gang, view: View): boolean {
  const { cluster } = view;
  const endless = endlessHolders(cluster).get('');
  const last = starters.at(-1);
  if (endless.size === 0 || bound.length > 0 || !last?.takesSlot || weightOf(last.needs) > 1) return false;
  const { needs } = last;
  const spare = (wholeCapacity(needs, cluster)[0]?.withSlot ?? 0) - starters.length;
  if (endless.size <= spare || !starters.every((pod) => pod.needs === needs && takesOwnSlot(pod))) return false;
  const isInTheWay = ({ nodeName = '' }: Pod): boolean => {
    const node = cluster.nodes.get(nodeName);
    return !!node && podsThatFit(needs, node) > 0;
  };
  return view.memo(`endless ${idOf(needs)}`, () => [...endless].filter(isInTheWay).length) > spare;
}
