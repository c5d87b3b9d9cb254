// The nodes that an entry could use. Thousands of waiters mostly come down to a few pools, so each is listed once.
import { groupBy, idOf } from '../cache/indexes.js';
import { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { suitableNodes } from './filter.js';

/** By their names. */
export type Pool = ReadonlyMap<string, NodeInfo>;

/** The same for pods that could use the same nodes, if those were empty and large enough. */
export function poolKeyOf({ takesSlot, needs }: Pod): string {
  return JSON.stringify([takesSlot, needs.systems, needs.nodeSelector, needs.nodeAffinity, needs.tolerations]);
}

export class Pools {
  private readonly known = new Map<string, Pool>();
  private readonly overlaps = new Map<string, boolean>();

  constructor(private readonly view: View) {}

  of(members: readonly Pod[]): Pool {
    const samples = [...groupBy(members, ({ needs }) => needs).values()].map(([sample]) => sample);
    const key = samples.map(poolKeyOf).join();
    const pool =
      this.known.get(key) ??
      new Map(samples.flatMap((pod) => suitableNodes(pod, this.view)).map((info) => [info.name, info]));
    this.known.set(key, pool);
    return pool;
  }

  /** The nodes that none of the others has. It is the same pool if there are no others. */
  without(pool: Pool, others: readonly Pool[]): Pool {
    if (others.length === 0) return pool;
    const key = [pool, ...others].map(idOf).join();
    const left = this.known.get(key) ?? new Map([...pool].filter(([name]) => !others.some((other) => other.has(name))));
    this.known.set(key, left);
    return left;
  }

  overlap(a: Pool, b: Pool): boolean {
    const key = `${idOf(a)} ${idOf(b)}`;
    const overlaps = this.overlaps.get(key) ?? [...a.keys()].some((name) => b.has(name));
    this.overlaps.set(key, overlaps);
    return overlaps;
  }
}
