// Reads manifests as kubectl does, and remembers the line of every field.
import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  type Document,
  type Tags,
} from 'yaml';
import { messageOf } from '../api/errors.js';
import type { Manifest } from '../api/manifest.js';
import { cause } from '../framework/report.js';
import { mistake, type Mistake, type Path, type Source } from './mistake.js';

export interface KubeObject extends Manifest {
  readonly apiVersion: string;
  readonly kind: string;
}

/** One object of a file. Nothing but its `apiVersion` and `kind` has been checked. */
export interface Entry extends Source {
  readonly object: KubeObject;
}

export interface Parsed {
  readonly entries: Entry[];
  readonly mistakes: Mistake[];
}

/** kubectl reads YAML 1.1, in which `yes` is a boolean, but leaves dates and times as text. The last of two equal keys wins. */
const DIALECT = {
  version: '1.1',
  uniqueKeys: false,
  prettyErrors: false,
  logLevel: 'error',
  customTags: (tags: Tags): Tags =>
    tags.filter((tag) => typeof tag === 'string' || !(tag.format === 'TIME' || tag.tag.endsWith(':timestamp'))),
} as const;
const MOST_ALIASES = 10_000;

export function parseFile(file: string, content: string): Parsed {
  const parsed: Parsed = { entries: [], mistakes: [] };
  let linesBefore = 0;
  for (const text of streamsOf(content.replace(/\r\n?/g, '\n'))) {
    const [lineCounter, before] = [new LineCounter(), linesBefore];
    const lineAt = (offset: number): number => before + lineCounter.linePos(offset).line;
    for (const document of parseAllDocuments(text, { ...DIALECT, lineCounter })) {
      const [error] = document.errors;
      const source = { file, lineOf: (path: Path) => lineAt(error?.pos[0] ?? offsetOf(path, document)) };
      try {
        if (error) throw error;
        // To the API server a null is the same as no field.
        const json = JSON.stringify(
          document.toJS({ maxAliasCount: MOST_ALIASES }),
          (_key, value: unknown) => value ?? undefined,
        ) as string | undefined;
        if (json !== undefined) collect(JSON.parse(json), source, parsed);
      } catch (thrown) {
        const fix = text.includes('{{') ? 'render the templates first, as helm template does' : 'correct the syntax';
        const message = `Not valid YAML or JSON: ${messageOf(thrown).split('\n')[0] ?? ''}`;
        parsed.mistakes.push(mistake(source, [], cause('syntax', message, fix)));
      }
    }
    linesBefore += text.split('\n').length - 1;
  }
  return parsed;
}

/** JSON objects may follow one another with nothing between them, as jq prints them. YAML has no such form. */
function streamsOf(text: string): string[] {
  if (!/^\s*\{/.test(text)) return [text];
  const tokens = [...text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|\}(?=\s*\{)/g)];
  const ends = tokens.flatMap((found) => (found[0] === '}' ? found.index + 1 : []));
  return [0, ...ends].map((start, index) => text.slice(start, ends[index]));
}

/** `implied` is for the items of a list such as a PodList, which need not say their kind. */
function collect(value: unknown, source: Source, parsed: Parsed, implied: object = {}): void {
  const { apiVersion, kind, items, ...rest } = { ...implied, ...(value as object) } as Record<string, unknown>;
  if (typeof apiVersion !== 'string' || typeof kind !== 'string') {
    const fix = 'give it apiVersion and kind, or leave the file out';
    parsed.mistakes.push(mistake(source, [], cause('syntax', 'This is not a Kubernetes object', fix)));
  } else if (kind.endsWith('List') && Array.isArray(items)) {
    const ofItems = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
    for (const [index, item] of items.entries())
      collect(item, { ...source, lineOf: (path) => source.lineOf(['items', index, ...path]) }, parsed, ofItems);
  } else parsed.entries.push({ ...source, object: { metadata: {}, ...rest, apiVersion, kind } });
}

/** Where the field starts, or the nearest one above it that is written out. */
function offsetOf(path: Path, document: Document): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.findLast(({ key }) => isScalar(key) && key.value === step) : undefined;
    const start: unknown = pair?.key ?? (isSeq(node) ? node.items[Number(step)] : undefined);
    if (!isNode(start)) break;
    offset = start.range?.[0] ?? offset;
    node = pair ? pair.value : start;
  }
  return offset;
}
