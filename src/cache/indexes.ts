const NOTHING: ReadonlySet<never> = new Set();

/** Objects grouped by a key that is computed from each. An undefined key leaves the object out. */
export class Index<T> {
  private readonly groups = new Map<string, Set<T>>();

  constructor(private readonly keyOf: (object: T) => string | undefined) {}

  get size(): number {
    return this.groups.size;
  }

  add(object: T): void {
    const key = this.keyOf(object);
    if (key === undefined) return;
    const group = this.groups.get(key);
    if (group) group.add(object);
    else this.groups.set(key, new Set([object]));
  }

  delete(object: T): void {
    const key = this.keyOf(object);
    if (key === undefined) return;
    const group = this.groups.get(key);
    if (group?.delete(object) && group.size === 0) this.groups.delete(key);
  }

  get(key: string): ReadonlySet<T> {
    return this.groups.get(key) ?? NOTHING;
  }

  entries(): Iterable<[string, ReadonlySet<T>]> {
    return this.groups.entries();
  }
}

/** One index per label key, each built when it is first asked for: most keys never are. */
export class LabelIndex<T> {
  private readonly byKey = new Map<string, Index<T>>();

  constructor(
    private readonly all: () => Iterable<T>,
    private readonly valueOf: (object: T, key: string) => string | undefined,
  ) {}

  add(object: T): void {
    for (const index of this.byKey.values()) index.add(object);
  }

  delete(object: T): void {
    for (const index of this.byKey.values()) index.delete(object);
  }

  get(key: string, value: string): ReadonlySet<T> {
    let index = this.byKey.get(key);
    if (!index) {
      // Users choose the keys, so their number needs a bound.
      if (this.byKey.size >= 64) this.byKey.clear();
      index = new Index((object) => this.valueOf(object, key));
      for (const object of this.all()) index.add(object);
      this.byKey.set(key, index);
    }
    return index.get(value);
  }
}

/** A list that stays in order. No two objects may compare equal. */
export class SortedList<T> {
  private readonly list: T[] = [];

  constructor(
    private readonly compare: (a: T, b: T) => number,
    private readonly belongs: (object: T) => boolean,
  ) {}

  get items(): readonly T[] {
    return this.list;
  }

  add(object: T): void {
    if (this.belongs(object)) this.list.splice(this.position(object), 0, object);
  }

  delete(object: T): void {
    if (this.belongs(object)) this.list.splice(this.position(object), 1);
  }

  private position(object: T): number {
    let [low, high] = [0, this.list.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.compare(this.list[middle] as T, object) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
