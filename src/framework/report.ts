// What plugins give to `berth status` and `berth explain`.
import type { Manifest, RawPod, Template } from '../api/manifest.js';
import type { CauseCode } from '../api/reasons.js';
import type { Kind } from '../api/refs.js';
import { table, type Cell } from '../api/text.js';
import { groupBy } from '../cache/indexes.js';
import type { Pod } from '../cache/pod.js';

/** One thing that is in a pod's way, or that ended it. */
export interface Cause {
  readonly code: CauseCode;
  readonly message: string;
  readonly fix: string | null;
}

export function cause(code: CauseCode, message: string, fix?: string): Cause {
  return { code, message, fix: fix ?? null };
}

export interface Owner extends Manifest {
  readonly kind?: string;
  readonly spec?: { readonly template?: Template };
}

/** A pod that does not exist yet. It has no UID, and may have no name. */
export interface Draft {
  readonly pod: Pod;
  readonly raw: RawPod;
  /** Its controller first, and last the object in the manifest. A bare pod has none. */
  readonly owners: readonly Owner[];
}

export interface Warning extends Cause {
  /** The pod would run all the same. */
  readonly advice?: true;
}

export function advice(code: CauseCode, message: string, fix?: string): Warning {
  return { ...cause(code, message, fix), advice: true };
}

export interface Named {
  readonly namespace: string;
  readonly name: string;
}

/** Kinds that the caller could not read at all, or only in the one namespace. */
export type Gaps = ReadonlyMap<Kind, 'everywhere' | 'elsewhere'>;

export interface Scope {
  readonly gaps: Gaps;
  /** Undefined for all of them. */
  readonly namespace: string | undefined;
}

/** One list in the JSON of `status`, and its table. */
export interface Section {
  readonly field: string;
  /** Sections are shown from the lowest to the highest. */
  readonly order: number;
  readonly rows: readonly object[];
  readonly notes: readonly string[];
  lines(): string[];
}

export interface SectionSpec<Row> extends Pick<Section, 'field' | 'order'> {
  readonly title: string;
  /** Rows with one key are printed as the first of them, which each column gets with all of them. */
  readonly groupBy?: (row: Row) => string;
  readonly columns: Readonly<Record<string, (row: Row, alike: readonly Row[]) => Cell>>;
}

/** Rows of other namespaces are left out. With one namespace, so is the column NAMESPACE. */
export function section<Row extends object>(
  { field, order, title, columns, groupBy: keyOf }: SectionSpec<Row>,
  all: readonly Row[],
  { namespace }: Scope,
  notes: readonly string[] = [],
): Section {
  const rows = all.filter((row) => namespace === undefined || !('namespace' in row) || row.namespace === namespace);
  const shown = Object.entries(columns).filter(([header]) => namespace === undefined || header !== 'NAMESPACE');
  const groups = (): [Row, ...Row[]][] => [...groupBy(rows, (row) => keyOf?.(row) ?? row).values()];
  const cells = (): Cell[][] => groups().map((alike) => shown.map(([, cell]) => cell(alike[0], alike)));
  const headers = shown.map(([header]) => header);
  const lines = (): string[] => (rows.length === 0 ? [] : [`${title}:`, ...table(headers, cells())]);
  return { field, order, rows, notes, lines };
}
