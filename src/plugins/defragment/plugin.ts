import { ledgers } from '../../cache/ledger.js';
import type { Plugin } from '../../framework/plugin.js';
import { defragmentConfig, NAME } from './config.js';
import { endPlans } from './ending.js';
import { followPlans, forPlans } from './kept.js';
import { defragmentMetrics } from './metrics.js';
import { isReplica } from './movable.js';
import { roomOf } from './record.js';
import { defragmentReport } from './report.js';
import { findWaiters } from './waiters.js';

/** Moves the fewest pods that make room for one which fits no node. */
export const defragmentPlugin: Plugin = {
  name: NAME,
  inputs: {
    keys: {
      /** Other pods are being moved for this pod, which gets their room. */
      'making-room': { place: 'condition' },
    },
    config: defragmentConfig,
    podData: [roomOf],
    watches: [ledgers],
    // A replacement can reach its filter call before Berth's watch has shown the plan.
    otherPods: (pod, { config }) => defragmentConfig(config).enabled && isReplica(pod),
  },
  preFilter: followPlans,
  reservations: forPlans,
  eviction: { finder: { kind: 'balance', find: findWaiters } },
  reconcilers: [{ reconcileAll: endPlans }],
  metrics: defragmentMetrics,
  report: defragmentReport,
};
