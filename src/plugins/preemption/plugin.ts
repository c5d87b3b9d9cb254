import { budgets } from '../../cache/budgets.js';
import { ledgers } from '../../cache/ledger.js';
import type { Plugin } from '../../framework/plugin.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { setOf } from '../../planner/victim-sets.js';
import { pushedBelow } from '../../queue/reclaims.js';
import { offGuaranteedGpus } from './lending.js';
import { debtOf, forPreemptors } from './record.js';
import { preemptionReport } from './report.js';
import { findPreemptions, isLeftToBerth } from './waiters.js';

/** Evicts pods for a waiter: by priority where kube-scheduler cannot do that itself, for a guarantee, and for `max-runtime`. */
export const preemptionPlugin: Plugin = {
  name: 'preemption',
  inputs: {
    keys: {
      /** Other pods are being evicted for this pod, which gets their room. */
      preemptor: { place: 'condition' },
    },
    podData: [debtOf],
    watches: [budgets, ledgers],
  },
  preFilter: offGuaranteedGpus,
  report: preemptionReport,
  reservations: forPreemptors,
  eviction: {
    finder: { kind: 'preemptions', find: findPreemptions },
    // kube-scheduler would leave the rest of a gang or pair running to no purpose.
    veto: (pod, victims, view) =>
      isLeftToBerth(podGroupOf(pod, view)) ||
      view.now < (debtOf(pod)?.until ?? 0) ||
      pushedBelow(victims, pod, view) !== undefined ||
      victims.some((victim) => setOf(victim, view).some((other) => !victims.includes(other))),
  },
};
