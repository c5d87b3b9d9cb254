import { budgets } from '../../cache/budgets.js';
import type { Plugin } from '../../framework/plugin.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { debtOf, forPreemptors } from './record.js';
import { setOf } from './victims.js';
import { findPreemptions, isLeftToBerth } from './waiters.js';

/** Evicts pods of lower priority for a waiter, wherever kube-scheduler cannot do that itself. */
export const preemptionPlugin: Plugin = {
  name: 'preemption',
  keys: { preemptor: { place: 'condition' } },
  podData: [debtOf],
  watches: [budgets],
  reservations: forPreemptors,
  postFilter: findPreemptions,

  // kube-scheduler would leave the rest of a gang or pair running to no purpose.
  vetoPreemption: (pod, victims, view) =>
    isLeftToBerth(podGroupOf(pod, view)) ||
    view.now < (debtOf(pod)?.until ?? 0) ||
    victims.some((victim) => setOf(victim, view).some((other) => !victims.includes(other))),
};
