import { stringify } from 'csv-stringify/sync';
import { DAY_MS, HOUR_MS, parseLongDuration } from '../api/duration.js';
import { UserError } from '../api/errors.js';
import type { RawLease } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import { age, compareNames, printable, table, timestamp, toJson } from '../api/text.js';
import { groupBy } from '../cache/indexes.js';
import { ifAllowed } from '../kube/listing.js';
import { PLUGINS } from '../plugins/registry.js';
import { dayOf, DAYS_KEPT, daysOn, USAGE_LABEL, type Usage } from '../queue/usage.js';
import { ask, print, type AskOptions } from './asking.js';

export interface UsageOptions extends Omit<AskOptions, 'output'> {
  readonly allNamespaces?: boolean;
  readonly since: string;
  readonly until?: string;
  readonly output: keyof typeof FORMATS;
}

/** The midnights that begin the first day and the last. */
interface Period {
  readonly first: number;
  readonly last: number;
}

interface Report {
  /** Dates in UTC. Both days are included. */
  readonly since: string;
  readonly until: string;
  /** The time of the latest record, of any day. */
  readonly countedUntil: string | null;
  readonly namespaces: readonly { readonly name: string; readonly gpuHours: number; readonly waitHours: number }[];
  readonly notes: readonly string[];
}

export async function usage(options: UsageOptions): Promise<void> {
  const period = periodOf(options, Date.now());
  await ask({ ...options, output: 'text' }, PLUGINS, async (session) => {
    const { config, notes } = await session.settings('berth');
    const home = options.berthNamespace ?? config.namespace;
    const query = { labelSelector: `${USAGE_LABEL}=${config.schedulerName}` };
    const leases = await ifAllowed(session.api.list<RawLease>(pathOf({ kind: 'Lease', namespace: home }), query));
    if (!leases)
      throw new UserError(
        `you may not list Leases in Berth's namespace, where the usage of all teams is kept; ask an administrator to run: berth usage -n ${session.namespace}`,
      );
    const namespace = options.allNamespaces ? undefined : session.namespace;
    const totals = totalsOf(daysOn(leases), period, namespace);
    const isElsewhere = totals.namespaces.length === 0 && namespace !== undefined;
    const hint = isElsewhere ? [`Only namespace ${namespace} was looked at; -A shows all.`] : [];
    const report = { ...totals, notes: [...notes, ...hint] };
    print(FORMATS[options.output](report));
    if (options.output !== 'json') for (const note of report.notes) process.stderr.write(`${printable(note)}\n`);
  });
}

export function periodOf({ since, until }: Pick<UsageOptions, 'since' | 'until'>, now: number): Period {
  const today = Math.floor(now / DAY_MS) * DAY_MS;
  const last = until === undefined ? today : parseDate(until);
  if (last === undefined) throw new UserError(`--until is ${toJson([until]).slice(1, -1)}; write a date as 2030-01-31`);
  const length = parseLongDuration(since);
  const first = length ? last + DAY_MS - Math.ceil(length / DAY_MS) * DAY_MS : parseDate(since);
  if (first === undefined)
    throw new UserError(`--since is ${toJson([since]).slice(1, -1)}; write days as 30d, or a date as 2030-01-31`);
  if (first > last) throw new UserError(`--since is after the last day to count, which is ${dateOf(last)}`);
  const oldest = today - DAYS_KEPT * DAY_MS;
  if (last < oldest)
    throw new UserError(`usage is kept for ${DAYS_KEPT} days, so --until must be ${dateOf(oldest)} or later`);
  return { first: Math.max(first, oldest), last };
}

/** Date.parse alone would take February 30. */
function parseDate(text: string): number | undefined {
  const time = Date.parse(text);
  return Number.isFinite(time) && dateOf(time) === text ? time : undefined;
}

function dateOf(time: number): string {
  return timestamp(time).slice(0, 10);
}

export function totalsOf(days: readonly Usage[], { first, last }: Period, only?: string): Omit<Report, 'notes'> {
  const rows = days
    .filter((day) => dayOf(day) >= first && dayOf(day) <= last)
    .flatMap(({ namespaces }) => namespaces)
    .filter(([name, gpuMs, waitMs]) => name === (only ?? name) && gpuMs + waitMs > 0);
  const hours = (own: typeof rows, column: 1 | 2): number =>
    Number((own.reduce((sum, row) => sum + row[column], 0) / HOUR_MS).toFixed(6));
  const latest = days.at(-1);
  return {
    since: dateOf(first),
    until: dateOf(last),
    countedUntil: latest ? timestamp(latest.at) : null,
    namespaces: [...groupBy(rows, ([name]) => name)]
      .map(([name, own]) => ({ name, gpuHours: hours(own, 1), waitHours: hours(own, 2) }))
      .sort((a, b) => b.gpuHours - a.gpuHours || compareNames(a.name, b.name)),
  };
}

/** A spreadsheet would take these for a formula, a number, a date or a truth value, as it does 007, 1e5 and mar-1. */
const NOT_TEXT = /^[^a-z(]|^(true|false)$|^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*-?\d[-\d]*$/i;

export const FORMATS = {
  text({ since, until, namespaces }: Report): string {
    const period = `from ${since} to ${until} (UTC)`;
    if (namespaces.length === 0) return `No GPU use is on record ${period}.`;
    const rows = namespaces.map((row) => [row.name, row.gpuHours.toFixed(2), age(row.waitHours * HOUR_MS)]);
    return [`Usage ${period}:`, ...table(['NAMESPACE', 'GPU-HOURS', 'WAITED'], rows)].join('\n');
  },
  json: (report: Report): string => toJson(report, 2),
  csv: ({ namespaces }: Report): string =>
    stringify(
      namespaces.map((row) => ({ ...row, name: printable(NOT_TEXT.test(row.name) ? `'${row.name}` : row.name) })),
      { header: true, columns: ['name', 'gpuHours', 'waitHours'], quoted_match: ';', eof: false },
    ),
};
