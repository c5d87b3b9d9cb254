// The nodes that an entry could use. Thousands of waiters mostly come down to a few pools, so each is listed once.
import { groupBy, idOf } from '../cache/indexes.js';
import { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { suitableNodes } from './filter.js';

/** By their names. */
export type Pool = ReadonlyMap<string, NodeInfo>;

export class Pools {
  private readonly known = new Map<string, Pool>();
  private readonly overlaps = new Map<string, boolean>();

  constructor(private readonly view: View) {}

  of(members: readonly Pod[]): Pool {
    const samples = [...groupBy(members, ({ needs }) => needs).values()].map(([sample]) => sample);
    const key = JSON.stringify(
      samples.map(({ takesSlot, needs }) => [
        takesSlot,
        needs.systems,
        needs.nodeSelector,
        needs.nodeAffinity,
        needs.tolerations,
      ]),
    );
    const pool =
      this.known.get(key) ??
      new Map(samples.flatMap((pod) => suitableNodes(pod, this.view)).map((info) => [info.name, info]));
    this.known.set(key, pool);
    return pool;
  }

  overlap(a: Pool, b: Pool): boolean {
    const key = `${idOf(a)} ${idOf(b)}`;
    const overlaps = this.overlaps.get(key) ?? [...a.keys()].some((name) => b.has(name));
    this.overlaps.set(key, overlaps);
    return overlaps;
  }
}

/** The nodes that none of the others has. It is the same pool if there are no others. */
export function without(pool: Pool, others: readonly Pool[]): Pool {
  if (others.length === 0) return pool;
  if (others.includes(pool)) return new Map();
  return new Map([...pool].filter(([name]) => !others.some((other) => other.has(name))));
}
