// Whose turn it is among namespaces that hold equal shares, as all do when a single slot comes free. This is start-time
// fair queuing: each start moves its namespace back by one over its weight, and one that was idle saves up nothing.
import type { Cluster } from '../../../cache/cluster.js';
import type { Pod } from '../../../cache/pod.js';
import type { Future, View } from '../../../framework/plugin.js';
import { termsOf } from './terms.js';

/** While nobody asks, only the latest starts are kept. */
const MOST_STARTS = 1000;

/** The lower goes first, by `due` and then by `last`, which numbers the namespace's latest start. */
export interface Turn {
  readonly due: number;
  readonly last: number;
}

/** It is filled from the bound pods that exist, so after a restart it has forgotten only those that were deleted. */
class Turns {
  private starts: { readonly namespace: string; readonly at: number }[] = [];
  private next = new Map<string, Turn>();
  private count = 0;
  private clock = 0;
  /** A change to a pod comes as a deletion and an addition. */
  private lastDeleted: Pod | undefined;

  add({ uid, namespace, takesSlot, boundAt }: Pod): void {
    const wasBound = this.lastDeleted?.uid === uid && this.lastDeleted.boundAt !== undefined;
    if (!takesSlot || boundAt === undefined || wasBound) return;
    if (this.starts.push({ namespace, at: boundAt }) > 2 * MOST_STARTS) this.starts = this.sorted().slice(-MOST_STARTS);
  }

  delete(pod: Pod): void {
    this.lastDeleted = pod;
  }

  copy(cluster: Cluster): Turns {
    this.catchUp(cluster);
    const copy = new Turns();
    [copy.next, copy.count, copy.clock] = [new Map(this.next), this.count, this.clock];
    return copy;
  }

  take(namespace: string, cluster: Cluster): void {
    this.clock = Math.max(this.clock, this.next.get(namespace)?.due ?? 0);
    this.next.set(namespace, { due: this.clock + 1 / termsOf(namespace, cluster).weight, last: ++this.count });
  }

  of(namespace: string, cluster: Cluster): Turn {
    this.catchUp(cluster);
    if (this.next.size > MOST_STARTS)
      for (const [name, { due }] of this.next) if (due <= this.clock) this.next.delete(name);
    const { due = 0, last = 0 } = this.next.get(namespace) ?? {};
    return { due: Math.max(this.clock, due), last };
  }

  private catchUp(cluster: Cluster): void {
    for (const { namespace } of this.sorted().splice(0)) this.take(namespace, cluster);
  }

  private sorted(): Turns['starts'] {
    return this.starts.sort((a, b) => a.at - b.at);
  }
}

const create = (): Turns => new Turns();

/** A forecast goes on from the real turns, with the starts that it has `counted` so far. */
const futures = new WeakMap<Future, { readonly turns: Turns; readonly counted: number }>();

export function turnOf(namespace: string, { cluster, future }: View): Turn {
  const real = cluster.pods.index(create);
  if (!future) return real.of(namespace, cluster);
  const { turns, counted } = futures.get(future) ?? { turns: real.copy(cluster), counted: 0 };
  for (const pod of future.starts.slice(counted)) turns.take(pod.namespace, cluster);
  futures.set(future, { turns, counted: future.starts.length });
  return turns.of(namespace, cluster);
}
