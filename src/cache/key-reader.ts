import { LONGEST_VALUE, nearestKey, PREFIX, specOf, type Keys, type KeySpec } from '../api/keys.js';
import type { Labels, Template } from '../api/manifest.js';
import type { RecordFormat } from '../api/records.js';

/** A pod can have thousands of bad keys, and the first few say enough. */
const MOST_PROBLEMS = 5;

/** Reads a pod's Berth keys and records, and collects what is wrong with them. Keys are named without the prefix. */
export class KeyReader {
  readonly problems: string[] = [];
  readonly inert: string[] = [];
  unreadable = false;
  private readonly values = new Map<string, string>();
  private readonly annotations: Labels | undefined;

  constructor(
    { metadata, spec }: Template,
    private readonly ours: boolean,
    private readonly keys: Keys,
  ) {
    this.annotations = metadata?.annotations;
    for (const key in metadata?.labels) this.collect('label', key, metadata.labels[key]);
    for (const key in this.annotations) this.collect('annotation', key, this.annotations[key]);
    for (const { name } of spec.schedulingGates ?? []) this.collect('scheduling gate', name);
  }

  has(key: string): boolean {
    return this.values.has(key);
  }

  text(key: string): string | undefined {
    return this.values.get(key);
  }

  /** `parse` gives undefined for a bad value, and `expected` then tells the user what to write. */
  read<T>(key: string, parse: (text: string) => T | undefined, expected: string): T | undefined {
    const text = this.values.get(key);
    if (text === undefined) return undefined;
    const value = parse(text.trim());
    if (value === undefined) this.fault(key, `is ${JSON.stringify(text.slice(0, 64))}; set it to ${expected}`);
    return value;
  }

  record<T extends object>(format: RecordFormat<T>): T | undefined {
    if (!this.ours || this.annotations?.[format.annotation] === undefined) return undefined;
    const value = format.read(this.annotations);
    if (!value) {
      this.unreadable = true;
      this.problem(`the annotation ${format.annotation} is damaged or from a later release of Berth`);
    }
    return value;
  }

  require(key: string, needed: string): void {
    if (this.has(key) && !this.has(needed)) this.fault(key, `needs ${this.describe(needed)}; add it`);
  }

  fault(key: string, text: string): void {
    this.problem(`${this.describe(key)} ${text}`);
  }

  problem(text: string): void {
    if (this.problems.length < MOST_PROBLEMS) this.problems.push(text);
  }

  private describe(key: string): string {
    return `the ${this.keys[key]?.place ?? 'key'} ${PREFIX}${key}`;
  }

  private collect(place: KeySpec['place'], full: string, value = ''): void {
    if (!full.startsWith(PREFIX)) return;
    const name = full.slice(PREFIX.length);
    const spec = specOf(name, this.keys);
    const { length, fix } = spec?.limit ?? { length: LONGEST_VALUE, fix: 'shorten it' };
    if (!spec) {
      if (this.problems.length >= MOST_PROBLEMS) return;
      const guess = nearestKey(name, this.keys);
      this.problem(`the ${place} ${full} is unknown; ${guess ? `did you mean ${PREFIX}${guess}?` : 'remove it'}`);
    } else if (spec.place === 'condition') {
      this.problem(`the ${place} ${full} is a condition that Berth writes; remove it`);
    } else if (spec.place !== place) this.problem(`the ${place} ${full} belongs in the ${spec.place}s; move it`);
    else if (!this.ours && !spec.anyScheduler) this.inert.push(full);
    else if (value.length > length) this.fault(name, `is longer than ${length} characters; ${fix}`);
    else this.values.set(name, value);
  }
}

/** A parser for `KeyReader.read` that takes any text which matches. */
export function matching(pattern: RegExp): (text: string) => string | undefined {
  return (text) => (pattern.test(text) ? text : undefined);
}
