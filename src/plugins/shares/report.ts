import { formatDuration } from '../../api/duration.js';
import { PREFIX } from '../../api/keys.js';
import { keyOf } from '../../api/refs.js';
import { count, some } from '../../api/text.js';
import { groupBy } from '../../cache/indexes.js';
import { compareText, hasOtherGate, isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import { publishedFigures } from '../../cache/published-queue.js';
import { fitsNoEmptyNode, oversizeIn } from '../../fit/oversize.js';
import type { PluginReport, View } from '../../framework/plugin.js';
import { cause, section, type Cause, type Gaps } from '../../framework/report.js';
import { whyProtected } from '../../lifecycle/eviction.js';
import { gpusInSet } from '../../planner/victim-sets.js';
import { amountOf, cappedBy, capsOf, capTooLow, takersWith, type Cap } from '../../queue/caps.js';
import { guaranteedNamespaces, guaranteeOf, promisedInAll, usableCapacity } from '../../queue/guarantees.js';
import { heldGpus, heldSlots } from '../../queue/held.js';
import { hasExpeditedMember } from '../../queue/order.js';
import { badKeysOf, isExpedited, isFair, termsOf } from '../../queue/terms.js';
import { halfLifeOf, pastUseOf } from '../../queue/usage.js';
import { divide } from './division.js';

/** Amounts are in GPUs, unless their name says slots. */
interface ShareStatus {
  readonly namespace: string;
  readonly weight: number;
  readonly maxSlots: number | null;
  readonly maxGpus: number | null;
  readonly maxRuntimeSeconds: number | null;
  /** As far as the cluster can honour it. */
  readonly guarantee: number;
  readonly held: number;
  readonly heldSlots: number;
  /** How many of its pods wait. */
  readonly waiting: number;
  readonly waitingGpus: number;
  /** What it would hold if the GPUs were dealt out afresh. Null unless the order is fair. */
  readonly share: number | null;
  /** What its past use adds to the GPUs that it holds. Absent unless that counts. */
  readonly pastUse?: number | undefined;
}

function rowOf(namespace: string, waiters: readonly Pod[], view: View): ShareStatus {
  const { weight, maxSlots = null, maxGpus = null, maxRuntimeMs } = termsOf(namespace, view.cluster);
  const past = pastUseOf(namespace, view);
  return {
    namespace,
    weight,
    maxSlots,
    maxGpus,
    maxRuntimeSeconds: maxRuntimeMs === undefined ? null : maxRuntimeMs / 1000,
    guarantee: guaranteeOf(namespace, view),
    held: heldGpus(namespace, view),
    heldSlots: heldSlots(namespace, view),
    waiting: waiters.length,
    waitingGpus: gpusInSet(waiters),
    share: null,
    ...(past !== undefined && { pastUse: Math.ceil(100 * past) / 100 }),
  };
}

/** Of the namespaces that hold GPUs, want some or are guaranteed some. */
export function sharesOf(view: View): ShareStatus[] {
  return view.memo('shares', () => {
    const { cluster } = view;
    const waiters = cluster.waitingForSlot.items.filter((pod) => view.nodeOf(pod) === undefined);
    const waiting = groupBy(waiters, ({ namespace }) => namespace);
    const names = new Set([
      ...waiting.keys(),
      ...[...cluster.slotHolders.entries()].map(([name]) => name),
      ...[...guaranteedNamespaces(cluster)].map(({ name }) => name),
    ]);
    const rows = [...names].sort(compareText).map((name) => rowOf(name, waiting.get(name) ?? [], view));
    if (!isFair(view)) return rows;
    const demands = rows.map(({ namespace, held, heldSlots }) => {
      const wanted = (waiting.get(namespace) ?? []).filter(
        (pod) =>
          !hasOtherGate(pod) && !fitsNoEmptyNode(pod, view) && !capTooLow(namespace, takersWith(pod, view), cluster),
      );
      return { namespace, gpus: held + gpusInSet(wanted), slots: heldSlots + wanted.length };
    });
    const shares = divide(demands, view);
    return rows.map((row, index) => ({ ...row, share: shares[index] ?? 0 }));
  });
}

function shareStatusOf(namespace: string, view: View): ShareStatus {
  return sharesOf(view).find((row) => row.namespace === namespace) ?? rowOf(namespace, [], view);
}

function seesAll(gaps: Gaps): boolean {
  return !gaps.has('Pod') && !gaps.has('Node');
}

/** A tenant sees neither the other namespaces nor which of its claims are for GPUs, so Berth tells it. */
function asPublished(row: ShareStatus, { cluster }: View): ShareStatus {
  const written = termsOf(row.namespace, cluster).guarantee;
  const {
    held = row.held,
    heldSlots = row.heldSlots,
    guarantee = written,
    share = null,
    pastUse,
  } = publishedFigures(row.namespace, cluster) ?? {};
  return { ...row, held, heldSlots, guarantee, share, pastUse };
}

function causesOf(row: ShareStatus, cap: Cap | undefined): Cause[] {
  const { weight, held, guarantee, share, pastUse } = row;
  if (cap) {
    const fix = `wait for one of the namespace's jobs to end, or have its label ${PREFIX}${cap.key} raised`;
    return [
      cause('capped', `Its namespace holds ${count(heldUnder(cap, row), cap.unit)}, and may hold ${cap.most}`, fix),
    ];
  }
  const terms = [
    ...(pastUse ? [`its past use counts as ${pastUse} more, which puts it behind those that used less`] : []),
    ...(guarantee > 0 ? [`it is guaranteed ${guarantee}`] : []),
    ...(share === null ? [] : [`its weight of ${weight} gives it a share of ${share}`]),
  ];
  return terms.length > 0
    ? [cause('share', `Its namespace holds ${count(held, 'GPU')}, and ${terms.join(', and ')}`)]
    : [];
}

function heldUnder({ unit }: Cap, { held, heldSlots }: ShareStatus): number {
  return unit === 'GPU' ? held : heldSlots;
}

/** For a tenant, who cannot work out the obstacles. */
function publishedCauses(pod: Pod, view: View, gaps: Gaps): Cause[] {
  const mayQueue = pod.ours && isWaiting(pod) && (pod.takesSlot || pod.resourceClaims.length > 0);
  if (seesAll(gaps) || !mayQueue || !publishedFigures(pod.namespace, view.cluster)) return [];
  const own = asPublished(shareStatusOf(pod.namespace, view), view);
  const isReached = (cap: Cap): boolean =>
    heldUnder(cap, own) + Math.max(1, amountOf(takersWith(pod, view), cap)) > cap.most;
  return causesOf(own, capsOf(pod.namespace, view.cluster).find(isReached));
}

function expedition(pod: Pod, view: View): Cause[] {
  if (!pod.ours || !pod.takesSlot || !isWaiting(pod) || !hasExpeditedMember(pod, view)) return [];
  return [cause('queue', 'It is expedited: it gets the next room that comes free, and no job is evicted for that')];
}

/** A mistyped name would otherwise pass unseen. */
function idleExpedition(namespace: string, { cluster }: View): string[] {
  const { expedited } = termsOf(namespace, cluster);
  if (expedited.size === 0 || [...cluster.byNamespace.get(namespace)].some((pod) => isExpedited(pod, cluster)))
    return [];
  return [`The annotation ${PREFIX}expedite of namespace ${namespace} matches no pod: ${some([...expedited])}`];
}

/** Berth honours an opt-out even past `max-runtime`, so whoever set the limit is told. */
function escapes(namespace: string, { cluster, now }: View): string[] {
  const { maxRuntimeMs } = termsOf(namespace, cluster);
  if (maxRuntimeMs === undefined) return [];
  const jobs = [...cluster.slotHolders.get(namespace)].flatMap(({ pod }) => {
    const why = isAlive(pod) && now > (pod.startedAt ?? now) + maxRuntimeMs && whyProtected(pod);
    return why ? `${keyOf(pod)} (${why})` : [];
  });
  return jobs.length > 0 ? [`Past ${PREFIX}max-runtime, but Berth may not evict: ${some(jobs)}`] : [];
}

/** The warning for guarantees that add up to more than the cluster has, if they do. */
export function overbooking(view: View): string[] {
  const [promised, { gpus }] = [promisedInAll(view), usableCapacity(view)];
  const message = `The labels ${PREFIX}gpu-guarantee add up to ${promised} GPUs, and the usable nodes have ${gpus}, so each guarantee shrinks in proportion`;
  return gpus > 0 && promised > gpus ? [message] : [];
}

export const sharesReport: PluginReport = {
  status: (view, scope) =>
    section<ShareStatus>(
      {
        field: 'shares',
        order: 22,
        title: 'Shares',
        columns: {
          NAMESPACE: (row) => row.namespace,
          WEIGHT: (row) => row.weight,
          SHARE: (row) => row.share,
          GUARANTEE: (row) => row.guarantee || null,
          MAX: ({ maxGpus, maxSlots }) =>
            [maxGpus ?? [], maxSlots === null ? [] : count(maxSlots, 'slot')].flat().join(', ') || null,
          'MAX-RUNTIME': ({ maxRuntimeSeconds: seconds }) => seconds && formatDuration(seconds * 1000),
          HELD: (row) => row.held,
          ...(halfLifeOf(view.config) && { 'PAST USE': (row: ShareStatus) => row.pastUse ?? null }),
          WAITING: (row) => row.waitingGpus,
        },
      },
      sharesOf(view).map((row) => (seesAll(scope.gaps) ? row : asPublished(row, view))),
      scope,
      [
        ...[...view.cluster.namespaces.values()]
          .filter(({ name }) => name === (scope.namespace ?? name))
          .flatMap((each) => [
            ...badKeysOf(each, view),
            ...(scope.gaps.has('Pod') ? [] : idleExpedition(each.name, view)),
            ...escapes(each.name, view),
          ]),
        ...(seesAll(scope.gaps) ? overbooking(view) : []),
      ],
    ),

  obstacles(pod, view, causes) {
    if (!pod.ours || !pod.takesSlot || oversizeIn(pod, view.cluster)) return [...causes];
    const cap = cappedBy(pod, view);
    return [...causesOf(shareStatusOf(pod.namespace, view), cap), ...(cap ? [] : causes)];
  },

  explain: (pod, view, gaps) => [...expedition(pod, view), ...publishedCauses(pod, view, gaps)],

  publish: (view) =>
    sharesOf(view)
      .filter(({ waiting }) => waiting > 0)
      .map(({ namespace, held, heldSlots, guarantee, share, pastUse }) => [
        namespace,
        {
          held,
          heldSlots,
          ...(guarantee > 0 && { guarantee }),
          ...(share !== null && { share }),
          ...(pastUse && { pastUse }),
        },
      ]),
};
