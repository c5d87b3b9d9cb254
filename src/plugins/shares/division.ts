// What each namespace would hold if the cluster's GPUs were dealt out afresh under the fair order.
import type { View } from '../../framework/plugin.js';
import { guaranteeOf, usableCapacity } from '../../queue/guarantees.js';
import { heldGpus } from '../../queue/held.js';
import { shareOf, termsOf } from '../../queue/terms.js';

/** A namespace that holds or wants GPUs. */
export interface Demand {
  readonly namespace: string;
  /** Of its running and waiting jobs together. */
  readonly gpus: number;
  readonly slots: number;
}

const HALVINGS = 60;

/**
 * Each gets its guarantee, and all rise from there by their weights until the GPUs or the slots run out. None gets more
 * than it asks for or may hold, and what that leaves goes to the others.
 */
export function divide(demands: readonly Demand[], view: View): number[] {
  const { cluster } = view;
  const capacity = usableCapacity(view);
  const claims = demands.map(({ namespace, gpus, slots }) => {
    const { weight, maxGpus = Infinity, maxSlots = Infinity } = termsOf(namespace, cluster);
    const perSlot = gpus / slots || 1;
    const most = Math.min(gpus, maxGpus, maxSlots * perSlot);
    return {
      weight,
      perSlot,
      most,
      least: guaranteeOf(namespace, view),
      past: shareOf(namespace, view) * weight - heldGpus(namespace, view),
    };
  });
  const sharesAt = (level: number): number[] =>
    claims.map(({ weight, past, least, most }) => Math.min(most, Math.max(least, level * weight - past)));
  const fits = (shares: readonly number[]): boolean =>
    shares.reduce((sum, share) => sum + share, 0) <= capacity.gpus &&
    claims.reduce((sum, { perSlot }, index) => sum + (shares[index] ?? 0) / perSlot, 0) <= capacity.slots;
  let [low, high] = [0, claims.reduce((level, { most, past, weight }) => Math.max(level, (most + past) / weight), 0)];
  for (let step = 0; step < HALVINGS; step++) {
    const middle = (low + high) / 2;
    if (fits(sharesAt(middle))) low = middle;
    else high = middle;
  }
  return sharesAt(low).map((share) => Math.round(10 * share) / 10);
}
