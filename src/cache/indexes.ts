const NOTHING: ReadonlySet<never> = new Set();
const NO_KEYS: readonly string[] = [];

/** Objects grouped by the key or keys that are computed from each. An object without one is left out. */
export class Index<T> {
  private readonly groups = new Map<string, Set<T>>();
  private readonly derived = new Map<string, Map<unknown, unknown>>();

  constructor(private readonly keysOf: (object: T) => string | readonly string[] | undefined) {}

  get size(): number {
    return this.groups.size;
  }

  add(object: T): void {
    for (const key of this.touch(object)) this.groups.set(key, (this.groups.get(key) ?? new Set<T>()).add(object));
  }

  delete(object: T): void {
    for (const key of this.touch(object)) {
      const group = this.groups.get(key);
      if (group?.delete(object) && group.size === 0) this.groups.delete(key);
    }
  }

  get(key: string): ReadonlySet<T> {
    return this.groups.get(key) ?? NOTHING;
  }

  /** Calls `compute` once after each change to the key's objects. It must read nothing else. */
  derive<V>(key: string, compute: (objects: ReadonlySet<T>) => V): V {
    const group = this.groups.get(key);
    if (!group) return compute(NOTHING);
    const values = this.derived.get(key) ?? new Map<unknown, unknown>();
    if (!values.has(compute)) this.derived.set(key, values.set(compute, compute(group)));
    return values.get(compute) as V;
  }

  entries(): Iterable<[string, ReadonlySet<T>]> {
    return this.groups.entries();
  }

  /** The object's keys. What was derived for them is dropped. */
  private touch(object: T): readonly string[] {
    const found = this.keysOf(object) ?? NO_KEYS;
    const keys = typeof found === 'string' ? [found] : found;
    for (const key of keys) this.derived.delete(key);
    return keys;
  }
}

/** Users choose the keys, so their number needs a bound. The one that was asked for longest ago makes way. */
const MOST_LABEL_KEYS = 64;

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
      const [oldest = ''] = this.byKey.keys();
      if (this.byKey.size >= MOST_LABEL_KEYS) this.byKey.delete(oldest);
      index = new Index((object) => this.valueOf(object, key));
      for (const object of this.all()) index.add(object);
    }
    // A Map keeps the order of insertion, so this moves the key to the end.
    this.byKey.delete(key);
    this.byKey.set(key, index);
    return index.get(value);
  }
}

/** A list that stays in order. No two objects may compare equal. */
export class SortedList<T> {
  private readonly list: T[] = [];

  constructor(
    private readonly compare: (a: T, b: T) => number,
    private readonly belongs: (object: T) => boolean = () => true,
  ) {}

  get items(): readonly T[] {
    return this.list;
  }

  /** The first item that comes after this object and passes the test. The object need not be in the list. */
  after(object: T, test: (item: T) => boolean): T | undefined {
    let index = this.position(object);
    if (index < this.list.length && this.compare(this.list[index] as T, object) === 0) index++;
    while (index < this.list.length && !test(this.list[index] as T)) index++;
    return this.list[index];
  }

  add(object: T): void {
    if (this.belongs(object)) this.list.splice(this.position(object), 0, object);
  }

  delete(object: T): void {
    if (this.belongs(object)) this.list.splice(this.position(object), 1);
  }

  pop(): T | undefined {
    return this.list.pop();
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

const LOG_LENGTH = 1024;

/** The latest events of one kind, for readers that each remember how far they have read. */
export class EventLog<T> {
  private events: T[] = [];
  private dropped = 0;

  get position(): number {
    return this.dropped + this.events.length;
  }

  push(event: T): void {
    if (this.events.push(event) < 2 * LOG_LENGTH) return;
    this.events = this.events.slice(LOG_LENGTH);
    this.dropped += LOG_LENGTH;
  }

  /** Whether any event since that position matters. One that has been dropped may have. */
  some(position: number, matters: (event: T) => boolean): boolean {
    if (position < this.dropped) return true;
    for (let index = position - this.dropped; index < this.events.length; index++) {
      if (matters(this.events[index] as T)) return true;
    }
    return false;
  }
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<K, T>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, [T, ...T[]]> {
  const groups = new Map<K, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

const ids = new WeakMap<object, number>();
let lastId = 0;

/** A number that stands for the object's identity, for use in a key. */
export function idOf(object: object): number {
  let id = ids.get(object);
  if (id === undefined) ids.set(object, (id = ++lastId));
  return id;
}
