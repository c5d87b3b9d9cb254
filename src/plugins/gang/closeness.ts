// Puts a gang that has room as close together as that room allows.
import type { Assignment } from '../../cache/cluster.js';
import { untilNodesChange } from '../../cache/extensions.js';
import { groupBy } from '../../cache/indexes.js';
import type { NodeInfo } from '../../cache/node-info.js';
import type { Node } from '../../cache/node.js';
import type { Pod } from '../../cache/pod.js';
import type { NodeRef } from '../../cache/snapshot.js';
import { gpuConfig } from '../../config/gpu.js';
import { openNodes, slotsTaken } from '../../fit/slots.js';
import type { Arrangement, View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { isSuitable } from '../../planner/filter.js';
import type { Gang } from './gang.js';

/** Room is counted by arithmetic, and the planner can still refuse a domain. So many of one level are tried. */
const TRIES_PER_LEVEL = 2;

/** It puts node-2 before node-10, and so the pods of an Indexed Job or a StatefulSet in the order of their indexes. */
const naturally = new Intl.Collator('en', { numeric: true });

/** A node, with how many members it has room for. */
interface Spot {
  readonly node: Node;
  readonly room: number;
  /** The chosen domains must include such a node. */
  readonly isAnchor: boolean;
}

const roomIn = (spots: readonly Spot[]): number => spots.reduce((sum, { room }) => sum + room, 0);
const hasAnchor = (spots: readonly Spot[]): boolean => spots.some(({ isAnchor }) => isAnchor);
const pathOf = ({ labels }: Node, keys: readonly string[]): string => keys.map((key) => labels[key] ?? '').join('\n');

/** The domains of the last of these keys, with the least room first. */
function domainsOf(spots: readonly Spot[], keys: readonly string[]): Spot[][] {
  return [...groupBy(spots, ({ node }) => pathOf(node, keys))]
    .map(([path, domain]) => ({ path, domain, room: roomIn(domain) }))
    .sort((a, b) => a.room - b.room || naturally.compare(a.path, b.path))
    .map(({ domain }) => domain);
}

/** Room for so many members in the fewest domains of each key: the largest domains, and then the smallest that holds the rest. */
function fewest(spots: Spot[], members: number, [key, ...narrower]: readonly string[], anchored: boolean): Spot[] {
  if (key === undefined) return spots;
  const left = new Set(domainsOf(spots, [key]));
  const chosen: Spot[] = [];
  for (let lacking = members; lacking > 0; anchored = false) {
    const allowed = [...left].filter((domain) => !anchored || hasAnchor(domain));
    const domain = allowed.find((each) => roomIn(each) >= lacking) ?? allowed.at(-1);
    if (!domain) break;
    left.delete(domain);
    chosen.push(...(roomIn(domain) > lacking ? fewest(domain, lacking, narrower, anchored) : domain));
    lacking -= roomIn(domain);
  }
  return chosen;
}

/** Sets of nodes to try, the closest first. */
function* choices(spots: Spot[], members: number, keys: readonly string[]): Iterable<Spot[]> {
  for (const [level, key] of [...keys.entries()].reverse()) {
    const labelled = spots.filter(({ node }) => node.labels[key] !== undefined);
    const domains = domainsOf(labelled, keys.slice(0, level + 1));
    for (const domain of domains
      .filter((each) => roomIn(each) >= members && hasAnchor(each))
      .slice(0, TRIES_PER_LEVEL)) {
      const closest = fewest(domain, members, keys.slice(level + 1), true);
      yield closest;
      if (closest.length < domain.length) yield domain;
    }
  }
  yield fewest(spots, members, keys, true);
}

function roomFor(pod: Pod, info: NodeInfo, view: View): number {
  if (!isSuitable(pod, info.node, view)) return 0;
  const byResource = Object.entries(pod.needs.requests).map(([name, amount]) => info.free(name) / amount);
  const slots = pod.takesSlot ? info.node.slots - slotsTaken(info, view) : Infinity;
  return Math.max(0, Math.floor(Math.min(slots, info.free('pods') - info.pods.size, ...byResource)));
}

const labelKeys = untilNodesChange(
  ({ nodes }: View['cluster']) => new Set([...nodes.values()].flatMap(({ labels }) => Object.keys(labels))),
);

function* inFewDomains(gang: Gang, keys: string[], arrangement: Arrangement): Work<readonly Assignment[] | undefined> {
  const { assignments, offered, replan, view } = arrangement;
  const pods = assignments.map(({ pod }) => pod);
  // A launcher without a GPU may need another kind of node, so only the GPU jobs are kept close.
  const workers = new Set(pods.some(({ takesSlot }) => takesSlot) ? pods.filter(({ takesSlot }) => takesSlot) : pods);
  const model = [...workers].at(-1);
  if (!model) return undefined;
  const running = gang.bound.flatMap(({ nodeName: name, takesSlot }) =>
    name && takesSlot === model.takesSlot ? { name } : [],
  );
  // A replacement joins those that run. Otherwise one member must take a node that kube-scheduler has offered.
  const near = running.length > 0 ? running : offered && workers.has(offered.pod) ? offered.nodes : undefined;
  const anchors = near && new Set(near.map(({ name }) => name));
  const spots: Spot[] = [];
  for (const info of new Set(model.takesSlot ? view.nodeInfos([...running, ...openNodes(view)]) : view.nodeInfos())) {
    const [room, isAnchor] = [roomFor(model, info, view), anchors?.has(info.name) ?? true];
    if (room > 0 || (isAnchor && running.length > 0)) spots.push({ node: info.node, room, isAnchor });
  }
  for (const choice of choices(spots, workers.size, keys)) {
    const nodes = choice.map(({ node }) => node);
    const closer = yield* replan((pod) => (workers.has(pod) ? nodes : undefined));
    if (closer) return closer;
  }
  return undefined;
}

/** Hands the planned nodes out again, so that like pods with neighbouring indexes get neighbouring nodes. */
function* inIndexOrder(keys: string[], arrangement: Arrangement): Work<readonly Assignment[] | undefined> {
  const { assignments, offered, replan, view } = arrangement;
  const addressOf = (name: string): string => {
    const node = view.cluster.nodes.get(name);
    return `${node ? pathOf(node, keys) : ''}\n${name}`;
  };
  const nodeOf = new Map<Pod, readonly [NodeRef]>();
  for (const alike of groupBy(assignments, ({ pod }) => pod.needs).values()) {
    const pods = alike.map(({ pod }) => pod).sort((a, b) => naturally.compare(a.name, b.name));
    const nodes = alike
      .map(({ node }) => ({ name: node, address: addressOf(node) }))
      .sort((a, b) => naturally.compare(a.address, b.address));
    // The pod that kube-scheduler asks about needs an offered node. Turning the ring of nodes keeps the neighbours.
    const at = offered ? pods.indexOf(offered.pod) : -1;
    const allowed = new Set(at < 0 ? [] : offered?.nodes.map(({ name }) => name));
    const turn = Math.max(
      0,
      nodes.findIndex((_, step) => allowed.has(nodes[(at + step) % nodes.length]?.name ?? '')),
    );
    for (const [index, pod] of pods.entries()) nodeOf.set(pod, [nodes[(index + turn) % nodes.length] ?? { name: '' }]);
  }
  const isInOrder = assignments.every(({ pod, node }) => nodeOf.get(pod)?.[0].name === node);
  return isInOrder ? assignments : yield* replan((pod) => nodeOf.get(pod));
}

export function* closeTogether(gang: Gang, arrangement: Arrangement): Work<readonly Assignment[]> {
  const { cluster, config } = arrangement.view;
  // What the pods themselves prefer, such as to be spread over zones, goes first.
  if (arrangement.assignments.some(({ pod }) => pod.needs.hasPreferences)) return arrangement.assignments;
  const keys = gpuConfig(config).topologyKeys.filter((key) => labelKeys(cluster, cluster).has(key));
  const closer = keys.length > 0 ? yield* inFewDomains(gang, keys, arrangement) : undefined;
  const assignments = closer ?? arrangement.assignments;
  return (yield* inIndexOrder(keys, { ...arrangement, assignments })) ?? assignments;
}
