// Whose turn it is among namespaces that hold equal shares, as all do when a single slot comes free. This is start-time
// fair queuing: each start moves its namespace back by its GPUs over its weight, and one that was idle saves up nothing.
// The turns are those on record, moved on by the bound pods that are newer. So every process works out the same.
import { z } from 'zod';
import { PREFIX } from '../api/keys.js';
import type { RawLease } from '../api/manifest.js';
import { RecordFormat, type RecordOf } from '../api/records.js';
import { Cluster } from '../cache/cluster.js';
import { watch } from '../cache/extensions.js';
import { groupBy, SortedList } from '../cache/indexes.js';
import { identify, type Versioned } from '../cache/objects.js';
import { byAge, compareText, type Pod } from '../cache/pod.js';
import { act, NOTHING, type Plan } from '../framework/actions.js';
import type { Future, View } from '../framework/plugin.js';
import { isFair, termsOf } from './terms.js';

const LABEL = `${PREFIX}turns`;
/** Keeps the record within the size of an annotation. */
const MOST_ENTRIES = 2000;

/** On the Lease `<schedulerName>-turns`, under `gpu.order: fair`: whose turn it is among namespaces that are level. */
export const turnsRecord = new RecordFormat(
  'turns',
  z.object({
    /** The time of the latest Binding that is counted, and the UIDs of the pods of that second that are counted. */
    at: z.number(),
    counted: z.array(z.string()),
    /** How far behind the others each namespace is. One that is not listed has 0. The latest to have had a turn is last. */
    behind: z.array(z.tuple([z.string(), z.number()])),
  }),
);

type Turns = RecordOf<typeof turnsRecord>;

const NO_TURNS: Turns = { at: 0, counted: [], behind: [] };

/** A record that cannot be read is started afresh, which costs a namespace one turn at most. */
export const turnLeases = watch<Versioned & { readonly turns: Turns }>({
  kind: 'Lease',
  scope: 'own-namespace',
  labelSelector: LABEL,
  keyOf: ({ name }) => name,
  slim: (raw: RawLease) => ({
    ...identify('Lease', raw),
    turns: turnsRecord.read(raw.metadata.annotations) ?? NO_TURNS,
  }),
});

const latestLast = (): SortedList<Pod> =>
  new SortedList(
    (a, b) => (a.boundAt ?? 0) - (b.boundAt ?? 0) || compareText(a.uid, b.uid),
    ({ takesSlot, boundAt }) => takesSlot && boundAt !== undefined,
  );

function leaseName({ config }: View): string {
  return `${config.schedulerName}-turns`;
}

/** Moves the namespace back for one start. Once a namespace that was behind has had its turn, nobody owes that much any more. */
function take(behind: Map<string, number>, { namespace, gpus }: Pod, cluster: Cluster): void {
  const lag = behind.get(namespace) ?? 0;
  for (const [other, own] of lag > 0 ? behind : []) {
    if (own > lag) behind.set(other, own - lag);
    else behind.delete(other);
  }
  behind.delete(namespace);
  behind.set(namespace, gpus / termsOf(namespace, cluster).weight);
}

/** The namespace that is least behind goes first, and of equals the one whose last turn was earlier. */
export function byTurn(behind: ReadonlyMap<string, number>): (a: string, b: string) => number {
  const order = new Map([...behind.keys()].map((namespace, index) => [namespace, index + 1]));
  return (a, b) => (behind.get(a) ?? 0) - (behind.get(b) ?? 0) || (order.get(a) ?? 0) - (order.get(b) ?? 0);
}

function currentTurns(view: View): Turns {
  const { cluster } = view;
  const stored = turnLeases(cluster).get(leaseName(view))?.turns ?? NO_TURNS;
  const { items } = cluster.pods.index(latestLast);
  const recent = items.slice(
    Math.max(items.length - MOST_ENTRIES, items.findLastIndex(({ boundAt = 0 }) => boundAt < stored.at) + 1),
  );
  const counted = new Set(stored.counted);
  const uncounted = recent.filter(({ uid }) => !counted.has(uid));
  if (uncounted.length === 0) return stored;
  const behind = new Map(stored.behind);
  for (const second of groupBy(uncounted, ({ boundAt }) => boundAt).values()) {
    // Bindings are dated to the second. Within one, they are taken to have come in turn.
    const lines = groupBy(second.sort(byAge), ({ namespace }) => namespace);
    while (lines.size > 0) {
      const compare = byTurn(behind);
      const [namespace, pods] = [...lines].reduce((a, b) => (compare(b[0], a[0]) < 0 ? b : a));
      take(behind, pods[0], cluster);
      pods.shift();
      if (pods.length === 0) lines.delete(namespace);
    }
  }
  const at = recent.at(-1)?.boundAt ?? stored.at;
  return {
    at,
    counted: recent.flatMap(({ uid, boundAt }) => (boundAt === at ? uid : [])),
    behind: [...behind].slice(-MOST_ENTRIES),
  };
}

/** A forecast goes on from the real turns, with the starts that it has `counted` so far. */
const futures = new WeakMap<Future, { readonly behind: Map<string, number>; readonly counted: number }>();

/** How far behind the others each namespace is. */
export function turnsIn(view: View): ReadonlyMap<string, number> {
  const { cluster, future } = view;
  const { behind, counted } = (future && futures.get(future)) ?? {
    behind: new Map(currentTurns(view).behind),
    counted: 0,
  };
  if (!future) return behind;
  for (const pod of future.starts.slice(counted)) take(behind, pod, cluster);
  futures.set(future, { behind, counted: future.starts.length });
  return behind;
}

/** Puts the turns on record, so that they outlast the pods that have had them. */
export function storeTurns(view: View): Plan {
  if (!isFair(view)) return NOTHING;
  const lease = turnLeases(view.cluster).get(leaseName(view));
  const turns = currentTurns(view);
  if (turns === (lease?.turns ?? NO_TURNS)) return NOTHING;
  return act({
    kind: 'store',
    name: leaseName(view),
    read: lease,
    labels: { [LABEL]: 'true' },
    annotations: turnsRecord.write(turns),
  });
}
