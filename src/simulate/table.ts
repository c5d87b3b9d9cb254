// Reads a CSV file by the names of its columns, however a spreadsheet has saved it.
import { CsvError, parse, type Options } from 'csv-parse/sync';
import { UserError } from '../api/errors.js';
import { printable } from '../api/text.js';

export const MOST_ROWS = 1_000_000;
/** A title and notes may stand above the header. */
const HEADER_WITHIN_LINES = 20;
const DELIMITERS = [',', ';', '\t', '|'];

/** How to read one kind of value. */
export interface CellType<T> {
  /** Undefined if the text is no such value. */
  parse(text: string): T | undefined;
  /** Follows "write". */
  readonly expected: string;
}

export interface Row {
  readonly line: number;
  /** A spreadsheet's sum of the rows above. */
  readonly isTotal: boolean;
  /** Whether the file has the column. Columns are named in lower case. */
  has(column: string): boolean;
  /** Empty if the file has no such column. */
  text(column: string): string;
  /** Undefined for an empty cell. A cell that cannot be read is the user's error. */
  read<T>(column: string, type: CellType<T>): T | undefined;
}

export interface Layout {
  /** The columns by which a file is known to have this layout. */
  readonly columns: readonly string[];
}

/** Calls `take` for each row below the header, with the first layout whose columns the header has. */
export function readTable<L extends Layout>(
  content: string,
  file: string,
  layouts: readonly L[],
  take: (row: Row, layout: L) => void,
): void {
  const text = content.replace(/\r\n?/g, '\n');
  const lines = text.split('\n', MOST_ROWS + HEADER_WITHIN_LINES + 1);
  if (lines.length > MOST_ROWS + HEADER_WITHIN_LINES)
    throw new UserError(`${file} has more than ${MOST_ROWS.toLocaleString('en')} rows; take a shorter period`);
  const { index, names, layout, options } = findHeader(lines.slice(0, HEADER_WITHIN_LINES), file, layouts);
  const places = new Map(names.map((name, place) => [name, place]));
  let lastLine = index + 1;
  const fail = (line: number, cause: string): never => {
    throw new UserError(printable(`${file}, line ${line}: ${cause}`));
  };
  const onRecord = (cells: string[], { lines: count }: { lines: number }): null => {
    const line = (lastLine = index + 1 + count);
    const isHeader = cells.every((cell, place) => nameOf(cell) === names[place]);
    if (isHeader || cells.every((cell) => cell === '')) return null;
    if (cells.slice(names.length).some(Boolean))
      fail(line, `it has ${cells.length} cells, and the header has ${names.length}`);
    const textOf = (column: string): string => {
      const place = places.get(column);
      if (place !== undefined && names.indexOf(column) !== place) fail(index + 1, `two columns are named ${column}`);
      return cells[place ?? -1]?.trim() ?? '';
    };
    const read = <T>(column: string, type: CellType<T>): T | undefined => {
      const cell = textOf(column);
      if (cell === '') return undefined;
      // Those who separate cells by semicolons may separate thousands by points.
      if (options.delimiter === ';' && /^[1-9]\d{0,2}\.\d{3}$/.test(cell))
        fail(line, `${column} is "${cell}", which can mean two numbers; write it without a point`);
      return type.parse(cell) ?? fail(line, `${column} is "${cell.slice(0, 80)}"; write ${type.expected}`);
    };
    const isTotal = /^(grand total|totals?|sum):?$/i.test(cells[0]?.trim() ?? '');
    take({ line, isTotal, has: (column) => places.has(column), text: textOf, read }, layout);
    return null;
  };
  try {
    parse(lines.slice(index + 1).join('\n'), { ...options, on_record: onRecord });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    fail(lastLine + 1, `not valid CSV: ${error.message.split(':')[0] ?? ''}`);
  }
}

function nameOf(cell: string): string {
  return cell
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, '_');
}

interface Header<L> {
  readonly index: number;
  readonly names: readonly string[];
  readonly layout: L;
  readonly options: Options;
}

function findHeader<L extends Layout>(lines: readonly string[], file: string, layouts: readonly L[]): Header<L> {
  let nearest: { index: number; found: number; missing: string[] } | undefined;
  for (const [index, line] of lines.entries()) {
    for (const delimiter of DELIMITERS) {
      // sacct quotes nothing, so a quote in a job's name is only a character.
      const quote = delimiter !== '|' || line.includes('"');
      const options = { delimiter, quote, relax_quotes: true, relax_column_count: true, ltrim: true };
      const [cells = []] = parse(line.slice(0, 10_000), { ...options, skip_records_with_error: true });
      const names = cells.map(nameOf);
      for (const layout of layouts) {
        const missing = layout.columns.filter((column) => !names.includes(column));
        if (missing.length === 0) return { index, names, layout, options };
        const found = layout.columns.length - missing.length;
        if (found > (nearest?.found ?? 0)) nearest = { index, found, missing };
      }
    }
  }
  throw new UserError(
    nearest
      ? `${file}, line ${nearest.index + 1}: the header has no column ${nearest.missing.join(' or ')}`
      : `${file}: found no header; expected CSV with the columns ${layouts[0]?.columns.join(', ') ?? ''}`,
  );
}
