import { PREFIX } from '../../api/keys.js';
import { sample, type MetricSpec } from '../../api/metrics.js';
import { count } from '../../api/text.js';
import { keysOf } from '../../cache/extensions.js';
import { groupBy } from '../../cache/indexes.js';
import { compareText, isWaiting } from '../../cache/pod.js';
import { publishedFigures } from '../../cache/published-queue.js';
import { namespaceProblems } from '../../cache/stray-keys.js';
import { act, NOTHING, warn } from '../../framework/actions.js';
import type { Plugin, PluginReport, Reconciler, View } from '../../framework/plugin.js';
import { cause, section, type Cause, type Gaps } from '../../framework/report.js';
import { isCapped, takersWith } from '../../queue/caps.js';
import { gpuNodes } from '../../queue/gpus.js';
import { isFair, KEYS, termsOf } from '../../queue/terms.js';
import { underCap } from './caps.js';
import { fairly } from './order.js';
import { storeTurns, turnLeases } from './turns.js';

interface ShareStatus {
  readonly namespace: string;
  readonly weight: number;
  readonly maxSlots: number | null;
  readonly held: number;
  readonly waiting: number;
  /** The slots that its weight comes to among the namespaces that hold or want any. Null unless the order is fair. */
  readonly share: number | null;
}

function sharesOf(view: View): ShareStatus[] {
  const { cluster } = view;
  const waiters = cluster.waitingForSlot.items.filter((pod) => view.nodeOf(pod) === undefined);
  const waiting = groupBy(waiters, ({ namespace }) => namespace);
  const active = [...new Set([...waiting.keys(), ...[...cluster.slotHolders.entries()].map(([name]) => name)])];
  const slots = [...gpuNodes(cluster)].reduce((sum, node) => sum + node.slots, 0);
  const weights = active.reduce((sum, name) => sum + termsOf(name, cluster).weight, 0);
  return active.sort(compareText).map((namespace) => {
    const { weight, cap } = termsOf(namespace, cluster);
    const share = Math.min(cap ?? Infinity, Math.round((10 * slots * weight) / weights) / 10);
    return {
      namespace,
      weight,
      maxSlots: cap ?? null,
      held: view.slotsHeldBy(namespace),
      waiting: waiting.get(namespace)?.length ?? 0,
      share: isFair(view) ? share : null,
    };
  });
}

function seesAll(gaps: Gaps): boolean {
  return !gaps.has('Pod') && !gaps.has('Node');
}

/** A tenant sees neither the other namespaces nor which of its claims are for GPUs, so Berth tells it. */
function asPublished(row: ShareStatus, { cluster }: View): ShareStatus {
  const { held = row.held, share = null } = publishedFigures(row.namespace, cluster) ?? {};
  return { ...row, held, share };
}

function causesOf({ weight, maxSlots, held, share }: ShareStatus, capped: boolean): Cause[] {
  const holds = `Its namespace holds ${count(held, 'GPU slot')}`;
  const fix = `wait for one of the namespace's jobs to end, or have its label ${PREFIX}gpu-max-slots raised`;
  if (capped) return [cause('capped', `${holds}, and may hold ${maxSlots ?? 0}`, fix)];
  return share === null ? [] : [cause('share', `${holds}, and its weight of ${weight} gives it a share of ${share}`)];
}

function rowOf(namespace: string, view: View): ShareStatus {
  const { weight, cap = null } = termsOf(namespace, view.cluster);
  const idle = { namespace, weight, maxSlots: cap, held: 0, waiting: 0, share: null };
  return sharesOf(view).find((row) => row.namespace === namespace) ?? idle;
}

const report: PluginReport = {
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
          MAX: (row) => row.maxSlots,
          HELD: (row) => row.held,
          WAITING: (row) => row.waiting,
        },
      },
      sharesOf(view).map((row) => (seesAll(scope.gaps) ? row : asPublished(row, view))),
      scope,
      [...view.cluster.namespaces.values()]
        .filter(({ name }) => name === (scope.namespace ?? name))
        .flatMap((each) => [
          ...namespaceProblems(each, keysOf(view.plugins)),
          ...termsOf(each.name, view.cluster).problems,
        ]),
    ),

  obstacles(pod, view, causes) {
    if (!pod.ours || !pod.takesSlot) return [...causes];
    const capped = isCapped(pod, view);
    return [...causesOf(rowOf(pod.namespace, view), capped), ...(capped ? [] : causes)];
  },

  explain(pod, view, gaps) {
    const mayQueue = pod.ours && isWaiting(pod) && (pod.takesSlot || pod.resourceClaims.length > 0);
    if (seesAll(gaps) || !mayQueue || !publishedFigures(pod.namespace, view.cluster)) return [];
    const own = asPublished(rowOf(pod.namespace, view), view);
    return causesOf(own, own.held + Math.max(1, takersWith(pod, view).size) > (own.maxSlots ?? Infinity));
  },

  publish: (view) =>
    sharesOf(view)
      .filter(({ waiting }) => waiting > 0)
      .map(({ namespace, held, share }) => [namespace, { held, ...(share !== null && { share }) }]),
};

const badLabels: Reconciler = {
  name: 'namespace-terms',
  keys: (change) => (change.kind === 'namespace' ? [change.namespace.name] : []),
  reconcile(name, { cluster }) {
    const namespace = cluster.namespaces.get(name);
    if (!namespace) return NOTHING;
    const { problems } = termsOf(name, cluster);
    return act(...problems.map((problem) => warn(namespace, 'BadKey', `${problem}. Berth ignores it until then.`)));
  },
};

const LENT: MetricSpec = {
  name: 'gpu_lent_slots',
  type: 'gauge',
  help: 'Slots that namespaces hold beyond their fair shares.',
};

/** How namespaces share the slots: by weight, and up to a cap. */
export const sharesPlugin: Plugin = {
  name: 'gpu-shares',
  keys: KEYS,
  queueSort: (pods, view, projected) => (isFair(view) ? fairly(pods, view, projected) : pods),
  preFilter: underCap,
  watches: [turnLeases],
  reconcilers: [badLabels],
  *reconcileAll(view) {
    yield;
    return storeTurns(view);
  },
  metrics: {
    specs: [LENT],
    scrape: (view) => [
      sample(
        LENT,
        sharesOf(view).reduce((sum, { held, share }) => sum + Math.max(0, held - Math.ceil(share ?? held)), 0),
      ),
    ],
  },
  report,
};
