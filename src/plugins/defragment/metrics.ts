import { counter, gauge, sample } from '../../api/metrics.js';
import type { PluginMetrics } from '../../framework/plugin.js';
import { plansOf } from './record.js';

export const PLANS = counter(
  'defragment_plans_total',
  'Plans to make room for a pod that have ended, by result: placed or given-up.',
  'result',
);

const MOVES = gauge(
  'defragment_moves',
  'Pods that are being moved to make room, and whose replacements have no node yet.',
);

export const defragmentMetrics: PluginMetrics = {
  specs: [PLANS, MOVES],
  scrape: ({ cluster }) => [
    sample(MOVES, plansOf(cluster).flatMap(({ open }) => open).length),
    // Plans are rare, and Prometheus misses the first step of a counter that does not begin at zero.
    ...['placed', 'given-up'].map((result) => sample(PLANS, 0, { result })),
  ],
};
