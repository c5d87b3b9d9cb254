// Whether a gang could start on these nodes if they were empty, by arithmetic alone.
import { PREFIX } from '../../api/keys.js';
import type { Cluster } from '../../cache/cluster.js';
import { untilNodesChange } from '../../cache/extensions.js';
import { weightOf, type Needs } from '../../cache/needs.js';
import type { Node } from '../../cache/node.js';
import type { Pod } from '../../cache/pod.js';
import { matchesNode, toleratesNode } from '../../fit/node-fit.js';
import type { Gang } from './gang.js';

/** Each shape of pod costs a look at every node, so only the first few are counted, and none with large selectors. */
const MOST_SHAPES = 4;

function podsThatFit(needs: Needs, node: Node): number {
  if (!toleratesNode(needs, node) || !matchesNode(needs, node)) return 0;
  const most = Object.entries(needs.requests).map(([name, amount]) => (node.allocatable[name] ?? 0) / amount);
  return Math.floor(Math.min(node.allocatable.pods ?? 0, ...most));
}

const capacityFor = untilNodesChange((needs: Needs, { nodes }: Cluster) => {
  const capacity = { plain: 0, withSlot: 0 };
  for (const node of nodes.values()) {
    const pods = podsThatFit(needs, node);
    capacity.plain += pods;
    capacity.withSlot += Math.min(pods, node.slots);
  }
  return capacity;
});

const allSlots = untilNodesChange(({ nodes }: Cluster) =>
  [...nodes.values()].reduce((sum, { slots }) => sum + slots, 0),
);

export const neverFits = untilNodesChange(({ starters, missing }: Gang, cluster: Cluster) => {
  // A Job makes its pods a few at a time, all alike. Its first are told the truth without waiting for the last.
  const [first] = starters;
  const isOneJob = first?.controller?.kind === 'Job' && !first.labels[`${PREFIX}gang`];
  const all = isOneJob ? [...starters, ...Array<Pod>(missing).fill(first)] : starters;
  if (all.filter(({ takesSlot }) => takesSlot).length > allSlots(cluster, cluster)) return true;
  const shapes = [...new Set(starters.map(({ needs }) => needs))].slice(0, MOST_SHAPES);
  return shapes.some((needs) => {
    if (weightOf(needs) > 1) return false;
    const pods = all.filter((pod) => pod.needs === needs);
    const { plain, withSlot } = capacityFor(needs, cluster);
    return pods.length > plain || pods.filter(({ takesSlot }) => takesSlot).length > withSlot;
  });
});
