// PodDisruptionBudgets, judged as the Eviction API judges them. A dry run cannot do that for several pods: it uses up
// nothing, so each of three victims passes although their budget allows one eviction.
import type { LabelSelector, RawBudget } from '../api/manifest.js';
import { keyOf, type Identity } from '../api/refs.js';
import { selects } from '../api/selectors.js';
import type { Cluster } from './cluster.js';
import { indexOf, watch } from './extensions.js';
import { groupBy } from './indexes.js';
import { identify } from './objects.js';
import { isAlive, type Pod } from './pod.js';

export interface Budget extends Identity {
  readonly selector: LabelSelector | undefined;
  /** How many more pods may be evicted. It is 0 until the controller has seen the budget's latest spec. */
  readonly allowed: number;
  /** How many pods its controller takes it to cover. */
  readonly expected: number;
  readonly minAvailable: number | string | undefined;
  readonly maxUnavailable: number | string | undefined;
  /** Whether a pod that is not Ready may go without using up any of that. */
  readonly letsUnreadyGo: boolean;
}

export function slimBudget(raw: RawBudget): Budget {
  const { observedGeneration = 0, disruptionsAllowed = 0, currentHealthy = 0, desiredHealthy = 0 } = raw.status ?? {};
  return {
    ...identify('PodDisruptionBudget', raw),
    selector: raw.spec?.selector,
    allowed: observedGeneration < (raw.metadata.generation ?? 0) ? 0 : disruptionsAllowed,
    expected: raw.status?.expectedPods ?? 0,
    minAvailable: raw.spec?.minAvailable,
    maxUnavailable: raw.spec?.maxUnavailable,
    letsUnreadyGo:
      raw.spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow' ||
      (desiredHealthy > 0 && currentHealthy >= desiredHealthy),
  };
}

/** How many of its pods the budget keeps from eviction. All of them, until its controller has counted them. */
export function mustStayUnder({ expected, minAvailable, maxUnavailable }: Budget): number {
  const podsIn = (amount: number | string): number =>
    typeof amount === 'number' ? amount : Math.ceil((expected * parseInt(amount)) / 100);
  if (expected === 0) return Infinity;
  return maxUnavailable === undefined
    ? podsIn(minAvailable ?? Infinity)
    : Math.max(0, expected - podsIn(maxUnavailable));
}

export const budgets = watch<Budget>({ kind: 'PodDisruptionBudget', scope: 'namespaced', keyOf, slim: slimBudget });
export const budgetsByNamespace = indexOf(budgets, ({ namespace }) => namespace);

export function livePodsUnder({ namespace, selector }: Budget, { byNamespace }: Cluster): Pod[] {
  return [...byNamespace.get(namespace)].filter((pod) => isAlive(pod) && selects(selector, pod.labels));
}

export function budgetsSelecting({ labels }: Pod, inNamespace: Iterable<Budget>): Budget[] {
  return [...inNamespace].filter(({ selector }) => selects(selector, labels));
}

/** The budgets that the pod's eviction would be charged to. The API server refuses a pod that has several. */
export function budgetsOf(pod: Pod, inNamespace: Iterable<Budget>): Budget[] {
  if (pod.phase === 'Pending' || !isAlive(pod)) return [];
  const matching = budgetsSelecting(pod, inNamespace);
  return matching.length === 1 && !pod.ready && matching[0]?.letsUnreadyGo ? [] : matching;
}

export interface Overdraft {
  readonly budget: Budget;
  /** The victims that it covers, in the order given. */
  readonly victims: readonly [Pod, ...Pod[]];
}

/** A budget that does not allow all of its victims at once, if there is one. */
export function findOverdraft(
  victims: readonly Pod[],
  budgetsIn: (namespace: string) => Iterable<Budget>,
): Overdraft | undefined {
  const charges = [];
  for (const pod of victims) {
    const [budget, second] = budgetsOf(pod, budgetsIn(pod.namespace));
    if (budget && second) return { budget: { ...budget, allowed: 0 }, victims: [pod] };
    if (budget) charges.push({ pod, budget });
  }
  for (const [budget, [first, ...rest]] of groupBy(charges, (charge) => charge.budget))
    if (rest.length >= budget.allowed) return { budget, victims: [first.pod, ...rest.map(({ pod }) => pod)] };
  return undefined;
}
