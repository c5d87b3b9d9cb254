import { createHash } from 'node:crypto';

/** Numbers that depend only on a seed and a purpose, so that one part's draws never shift another's. */
export class Random {
  private draws = 0;

  constructor(
    private readonly seed: number,
    private readonly purpose: string,
  ) {}

  between(low: number, high: number): number {
    const digest = createHash('sha256').update(`${this.seed} ${this.purpose} ${this.draws++}`).digest();
    return low + ((high - low) * digest.readUInt32BE()) / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.between(0, 1) < probability;
  }

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.between(0, items.length))]!;
  }

  shuffle<T>(items: readonly T[]): T[] {
    const keyed = items.map((item) => ({ item, key: this.between(0, 1) }));
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }
}
