import { gauge, sample } from '../../api/metrics.js';
import { act, NOTHING, warn } from '../../framework/actions.js';
import type { Plugin, Reconciler } from '../../framework/plugin.js';
import { guaranteedNamespaces, guaranteeOf } from '../../queue/guarantees.js';
import { KEYS, termsOf } from '../../queue/terms.js';
import { storeTurns, turnLeases } from '../../queue/turns.js';
import { underCap } from './caps.js';
import { overbooking, sharesOf, sharesReport } from './report.js';

const overbooked: Reconciler = {
  name: 'overbooked-guarantees',
  // One guarantee can shrink all the others. Nodes change too often to follow, so those are left to the next sweep.
  keys: (change, cluster) =>
    change.kind === 'namespace' && termsOf(change.namespace.name, cluster).guarantee > 0
      ? [...guaranteedNamespaces(cluster)].map(({ name }) => name)
      : [],
  reconcile(name, view) {
    const namespace = view.cluster.namespaces.get(name);
    if (!namespace || termsOf(name, view.cluster).guarantee === 0) return NOTHING;
    const own = `This namespace is guaranteed ${guaranteeOf(name, view)}`;
    return act(...overbooking(view).map((message) => warn(namespace, 'GuaranteeShrunk', `${message}. ${own}`)));
  },
};

const LENT = gauge('gpu_lent_slots', 'GPUs that namespaces hold beyond their fair shares.');

const SHARE = gauge(
  'namespace_gpu_share',
  "A namespace's share of the GPUs under the fair order. Needs metrics.namespaces.",
  'namespace',
);

/** How namespaces share the GPUs: by weight, and up to a cap. */
export const sharesPlugin: Plugin = {
  name: 'gpu-shares',
  inputs: { keys: KEYS, watches: [turnLeases] },

  preFilter: underCap,
  reconcilers: [
    overbooked,
    {
      *reconcileAll(view) {
        yield;
        return storeTurns(view);
      },
    },
  ],
  metrics: {
    specs: [LENT, SHARE],
    scrape: (view) => [
      ...sharesOf(view).flatMap(({ namespace, share }) => (share === null ? [] : sample(SHARE, share, { namespace }))),
      sample(
        LENT,
        sharesOf(view).reduce((sum, { held, share }) => sum + Math.max(0, held - Math.ceil(share ?? held)), 0),
      ),
    ],
  },
  report: sharesReport,
};
