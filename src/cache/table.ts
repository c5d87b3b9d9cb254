import { LRUCache } from 'lru-cache';

interface Indexer<T> {
  add(object: T): void;
  delete(object: T): void;
}

/** The current objects of one kind. */
export class Table<T extends { readonly uid: string }> {
  private readonly objects = new Map<string, T>();
  /** With `max` in place of a size, each table would allocate all of this at once. */
  private readonly deleted = new LRUCache<string, T>({ maxSize: 4000, sizeCalculation: () => 1 });
  private readonly indexes = new Map<unknown, Indexer<T>>();
  /** False for a kind that the cluster does not serve, or that may not be read. An absent object then proves nothing. */
  available = true;
  /** Adds to an object what other kinds say of it. See `Amendments`. */
  amend: ((object: T) => T) | undefined;
  private readonly originals = new WeakMap<T, T>();

  constructor(
    private readonly keyOf: (object: T) => string,
    private readonly listener: (before: T | undefined, after: T | undefined) => void,
  ) {}

  get size(): number {
    return this.objects.size;
  }

  get(key: string): T | undefined {
    return this.objects.get(key);
  }

  /** The last state of an object that was seen to go. It may have been forgotten. */
  lastSeen(key: string): T | undefined {
    return this.deleted.peek(key);
  }

  values(): Iterable<T> {
    return this.objects.values();
  }

  /** The index that `create` makes. It is filled when it is first asked for, and kept current from then on. */
  index<I extends Indexer<T>>(create: (table: Table<T>) => I): I {
    let index = this.indexes.get(create) as I | undefined;
    if (!index) {
      this.indexes.set(create, (index = create(this)));
      for (const object of this.objects.values()) index.add(object);
    }
    return index;
  }

  /** Amends the object again, after a change to something that it depends on. */
  refresh(object: T): void {
    const original = this.originals.get(object) ?? object;
    if (JSON.stringify(this.amend?.(original) ?? original) !== JSON.stringify(object)) this.put(original);
  }

  set(object: T): void {
    if (this.objects.get(this.keyOf(object)) !== object) this.put(this.originals.get(object) ?? object);
  }

  /** Changes some fields of a stored object. A changed copy, if it were set, would be amended twice. */
  update(object: T, changes: Partial<T>): void {
    this.put({ ...(this.originals.get(object) ?? object), ...changes });
  }

  private put(original: T): void {
    const object = this.amend?.(original) ?? original;
    if (object !== original) this.originals.set(object, original);
    const key = this.keyOf(object);
    const before = this.objects.get(key);
    this.objects.set(key, object);
    this.deleted.delete(key);
    this.changed(before, object);
  }

  remove(last: T): void {
    this.deleted.set(this.keyOf(last), last);
    this.drop(last);
  }

  /** What went missing between two lists may have changed first, so it leaves no last state. */
  replace(objects: readonly T[]): void {
    const keys = new Set(objects.map(this.keyOf));
    for (const [key, object] of this.objects) if (!keys.has(key)) this.drop(object);
    for (const object of objects) this.set(object);
  }

  private changed(before: T | undefined, after: T | undefined): void {
    for (const index of this.indexes.values()) {
      if (before) index.delete(before);
      if (after) index.add(after);
    }
    this.listener(before, after);
  }

  private drop(object: T): void {
    const key = this.keyOf(object);
    const before = this.objects.get(key);
    this.objects.delete(key);
    if (before) this.changed(before, undefined);
  }
}
