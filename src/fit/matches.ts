// Finding the pods that a selector selects, without reading more of the cluster than the answer needs.
import type { LabelSelector } from '../api/manifest.js';
import { labelOf } from '../api/selectors.js';
import type { Cluster } from '../cache/cluster.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import { Tally, type Snapshot } from '../cache/snapshot.js';

/** The first use of a label key indexes every pod, so only so many of a selector's keys are tried. */
const MOST_KEYS = 3;
/** So few pods are read faster than a narrower index is built. */
const FEW_PODS = 100;

export interface Candidates {
  readonly size: number;
  values(): Iterable<Pod>;
}

/** A superset of what the selector selects, from the narrowest index that is worth asking. */
export function podsNear(
  selector: LabelSelector | undefined,
  namespace: string | undefined,
  cluster: Cluster,
): Candidates {
  if (!selector) return new Set();
  const wanted = [
    ...Object.entries(selector.matchLabels ?? {}).map(([key, value]) => ({ key, values: [value] })),
    ...(selector.matchExpressions ?? []).filter(({ operator }) => operator === 'In'),
  ];
  let best: Candidates = namespace === undefined ? cluster.pods : cluster.byNamespace.get(namespace);
  for (const { key, values } of wanted.slice(0, MOST_KEYS)) {
    if (best.size <= FEW_PODS) break;
    const sets = [...new Set(values)].map((value) => cluster.byLabel.get(key, value));
    const size = sets.reduce((sum, set) => sum + set.size, 0);
    if (size < best.size) best = { size, values: () => chain(sets) };
  }
  return best;
}

function* chain(sets: readonly ReadonlySet<Pod>[]): Iterable<Pod> {
  for (const set of sets) yield* set;
}

/** A tally for asking whether there is any such pod. It reads pods only when asked, and stops at the first. */
export class Matches extends Tally {
  private readonly unread: Iterator<Pod>;
  private readonly unreadIn = new Map<string, Iterator<Pod>>();
  private isComplete = false;

  constructor(
    topologyKey: string,
    private readonly matches: (pod: Pod) => boolean,
    private readonly candidates: Candidates,
    private readonly snapshot: Snapshot,
  ) {
    super(topologyKey, matches);
    this.unread = candidates.values()[Symbol.iterator]();
  }

  /** One in the node's domain, other than the pod. */
  near(node: Node, pod: Pod): Pod | undefined {
    const domain = labelOf(node.labels, this.topologyKey);
    if (domain === undefined) return undefined;
    for (;;) {
      for (const other of this.domains.get(domain)?.values() ?? []) if (other.uid !== pod.uid) return other;
      if (this.isComplete || !this.readOn(this.sourceFor(domain))) return undefined;
    }
  }

  /** Whether any domain has one, other than the pod. */
  anywhere({ uid }: Pod): boolean {
    while (this.domainByPod.size === Number(this.domainByPod.has(uid))) if (!this.readOn(this.unread)) return false;
    return true;
  }

  /** The pods on the domain's nodes, unless all the candidates are likely to be fewer. */
  private sourceFor(domain: string): Iterator<Pod> {
    if (this.candidates.size <= FEW_PODS) return this.unread;
    let source = this.unreadIn.get(domain);
    if (!source) {
      const { cluster } = this.snapshot;
      const nodes = cluster.nodesByLabel.get(this.topologyKey, domain);
      const isNarrower = nodes.size / cluster.nodes.size < this.candidates.size / cluster.pods.size;
      this.unreadIn.set(domain, (source = isNarrower ? this.podsOn(nodes) : this.unread));
    }
    return source;
  }

  private *podsOn(nodes: Iterable<Node>): Iterator<Pod> {
    for (const info of this.snapshot.nodeInfos(nodes)) yield* info.pods.values();
  }

  /** Adds the next match, where the snapshot has it now. False if there is none. */
  private readOn(source: Iterator<Pod>): boolean {
    for (let next = source.next(); !next.done; next = source.next()) {
      this.snapshot.tallied++;
      if (!this.matches(next.value)) continue;
      this.delete(next.value);
      this.add(next.value, this.snapshot.nodeInfoOf(next.value)?.node);
      return true;
    }
    this.isComplete ||= source === this.unread;
    return false;
  }
}
