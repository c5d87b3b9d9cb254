import { LRUCache } from 'lru-cache';
import { MISFITS_MS } from '../../api/timing.js';
import type { Cluster } from '../../cache/cluster.js';
import type { Needs } from '../../cache/needs.js';
import type { Pod } from '../../cache/pod.js';
import { hasPossibleVictim } from '../../cache/priorities.js';
import { nodeMisfit } from '../../fit/node-fit.js';

/** kube-scheduler looks at every node up to this many, and at a sample above it. */
const SAMPLE_FLOOR = 100;

/**
 * Whether so many may be only some of the nodes that fit. A pod's message counts the nodes for each reason, and the
 * sample rotates. On 1.34 a message that changes has the pod retried at once, which makes a hot loop.
 */
export function isSample(nodes: number): boolean {
  return nodes >= SAMPLE_FLOOR;
}

/** A message that has changed at this many attempts in a row is in such a loop. */
const MOST_CHANGES = 4;
const MOST_TOLERATIONS = 32;

/**
 * Chooses the nodes that a rejection names, so that the pod's message is the same for every sample. Naming all would
 * do, but kube-scheduler takes three times as long over that, and it retries the pod at every change in the cluster.
 */
export class Rejections {
  private readonly messages = new WeakMap<object, { text: string | undefined; changes: number }>();
  private readonly misfits = new LRUCache<Needs, { names: readonly string[]; at: number }>({ max: 100 });

  constructor(private readonly cluster: Cluster) {}

  /**
   * The offered nodes and all that a built-in filter may have refused, with enough others to make a round number.
   * `attempts` is any object that is the same for all attempts at the pod.
   */
  nodesToName(attempts: object, pod: Pod, offered: readonly string[]): Iterable<string> {
    const all = this.cluster.nodeInfos.keys();
    const isCostlyToCheck = pod.needs.nodeAffinity !== undefined || pod.needs.tolerations.length > MOST_TOLERATIONS;
    if (this.hasLooped(attempts, pod) || isCostlyToCheck) return new Set([...offered, ...all]);
    const maxAge = this.messages.get(attempts)?.changes ? MISFITS_MS.changed : MISFITS_MS.steady;
    const named = new Set([...offered, ...this.misfitsOf(pod, maxAge)]);
    for (const name of all) {
      if (named.size % offered.length === 0) break;
      named.add(name);
    }
    return named;
  }

  /** The nodes that taints, labels or a lack of room rule out. kube-scheduler preempts on no others. */
  private misfitsOf(pod: Pod, maxAge: number): readonly string[] {
    const known = hasPossibleVictim(pod, this.cluster) ? undefined : this.misfits.get(pod.needs);
    if (known && performance.now() < known.at + maxAge) return known.names;
    const names = [...this.cluster.nodeInfos.values()]
      .filter((info) => nodeMisfit(pod.needs, info))
      .map(({ name }) => name);
    this.misfits.set(pod.needs, { names, at: performance.now() });
    return names;
  }

  /** It can if another of the built-in filters refuses nodes. */
  private hasLooped(attempts: object, pod: Pod): boolean {
    const text = pod.conditions.PodScheduled?.message;
    const last = this.messages.get(attempts) ?? { text, changes: 0 };
    if (last.changes >= MOST_CHANGES) return true;
    this.messages.set(attempts, { text, changes: text === last.text ? 0 : last.changes + 1 });
    return false;
  }
}
