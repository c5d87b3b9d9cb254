import type { Plugin } from '../../framework/plugin.js';
import { imaginePastUse, usageLeases } from '../../queue/usage.js';
import { usageMetrics } from './metrics.js';
import { recordUsage } from './record.js';

/** Keeps each namespace's daily GPU time and waiting time, for `berth usage` and `gpu.usageHalfLife`. */
export const usagePlugin: Plugin = {
  name: 'usage',
  inputs: { watches: [usageLeases] },

  reconcilers: [
    {
      *reconcileAll(view) {
        yield;
        return recordUsage(view);
      },
      *foresee(view) {
        imaginePastUse(view, view.future?.since ?? view.now);
        yield;
      },
    },
  ],
  metrics: usageMetrics,
};
