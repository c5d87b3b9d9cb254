// The arithmetic of the record of usage.
import { DAY_MS } from '../../api/duration.js';
import { dayOf, leftAfter, type Usage } from '../../queue/usage.js';
import type { Stay } from './meter.js';

type Row = Usage['namespaces'][number];

/** An object's annotations may take 256 kB. */
const MOST_BYTES = 200_000;
/** Stands for the namespaces that a full record has no room for. No namespace can have this name. */
const OTHERS = '(others)';
/** Past use is forgotten below this, so that an idle namespace leaves the record. */
const LEAST_PAST = 1e-9;

/** The record with the use from `from` to `at` added. Those times are in one day. A later day starts from nothing. */
export function advance(last: Usage, stays: readonly Stay[], from: number, at: number): Usage {
  const { halfLife } = last;
  const left = (since: number): number => (halfLife === undefined ? 0 : leftAfter(at - since, halfLife));
  const kept = Number(dayOf(last) === dayOf({ at }));
  const rows = new Map<string, Row>();
  for (const [name, gpuMs, waitMs, past] of last.namespaces)
    rows.set(name, [name, gpuMs * kept, waitMs * kept, past * left(last.at)]);
  for (const { namespace, gpus, since, boundAt, end, deletesAt = Infinity } of stays) {
    const within = (time: number): number => Math.max(from, Math.min(time, end, deletesAt, at));
    const [queued, bound, ended] = [within(since), within(boundAt), within(end)];
    const [, gpuMs = 0, waitMs = 0, past = 0] = rows.get(namespace) ?? [];
    const gain = gpus * (left(ended) - left(bound));
    rows.set(namespace, [namespace, gpuMs + gpus * (ended - bound), waitMs + bound - queued, past + gain]);
  }
  return { at, halfLife, namespaces: bounded([...rows.values()]) };
}

/** The record with past use worked out anew from the daily totals. Use is taken to have been even within each day. */
export function withHalfLife(last: Usage, days: readonly Usage[], halfLife: number): Usage {
  const rows = new Map(last.namespaces.map(([name, gpuMs, waitMs]): [string, Row] => [name, [name, gpuMs, waitMs, 0]]));
  for (const day of [...days.filter((each) => dayOf(each) < dayOf(last)), last]) {
    const [begin, end] = [dayOf(day), Math.min(dayOf(day) + DAY_MS, last.at)];
    const weight = (leftAfter(last.at - end, halfLife) - leftAfter(last.at - begin, halfLife)) / (end - begin);
    for (const [name, used] of day.namespaces) {
      const [, gpuMs = 0, waitMs = 0, past = 0] = rows.get(name) ?? [];
      rows.set(name, [name, gpuMs, waitMs, past + used * weight]);
    }
  }
  return { at: last.at, halfLife, namespaces: [...rows.values()] };
}

/** The namespaces that have used the least are added up as one, as far as the record's size demands. */
function bounded(rows: readonly Row[]): Row[] {
  const sizeOf = ([, gpuMs, , past]: Row): number => gpuMs + past * DAY_MS;
  const listed: Row[] = [];
  const others: Row = [OTHERS, 0, 0, 0];
  let bytes = 0;
  for (const [name, gpuMs, waitMs, past] of rows.toSorted((a, b) => sizeOf(b) - sizeOf(a))) {
    const row: Row = [name, gpuMs, waitMs, past < LEAST_PAST ? 0 : Number(past.toPrecision(10))];
    if (isEmpty(row)) continue;
    bytes += JSON.stringify(row).length + 1;
    if (name !== OTHERS && bytes <= MOST_BYTES) listed.push(row);
    else [others[1], others[2]] = [others[1] + gpuMs, others[2] + waitMs];
  }
  return isEmpty(others) ? listed : [...listed, others];
}

function isEmpty([, ...amounts]: Row): boolean {
  return amounts.every((amount) => amount === 0);
}
