// What an administrator's keys must keep to at every change to a pod. `labWaiters` has what they must bring about.
import type { Usage } from '../../src/queue/usage.js';
import { conditionOf, type LivePod } from '../../src/sandbox/pod-watch.js';
import { isBinding, isEvicted, names, type Check, type History } from './history.js';
import { CLAIMANTS, CLOSING_NODE, GUEST, MAX_RUNTIME, RECLAIM_AFTER } from './lab-work.js';

/** A job that was on its way to the node when the expedited one came, for each replica, and one more after a restart. */
export const MOST_OVERTAKERS = 3;

const appOf = ({ metadata }: LivePod): string | undefined => metadata.labels?.app;
const podsOf = (app: string, pods: readonly LivePod[]): LivePod[] => pods.filter((pod) => appOf(pod) === app);
const gpusOf = (pods: readonly LivePod[]): number =>
  pods.reduce((sum, { spec }) => sum + Number(spec.containers[0]?.resources?.limits?.['nvidia.com/gpu']), 0);
const timeOf = (pod: LivePod, condition: string): number =>
  Date.parse(conditionOf(pod, condition)?.lastTransitionTime ?? '') / 1000;
const secondsRun = (victim: LivePod): number => timeOf(victim, 'DisruptionTarget') - timeOf(victim, 'PodScheduled');

/** The pods of that workload that have no node, unless one sits out a pause after an error. */
function waiting(app: string, history: History): LivePod[] {
  return podsOf(app, history.live()).filter(
    ({ metadata, spec }) => !spec.nodeName && !history.lives.get(metadata.name)?.hadError,
  );
}

export const LAB_PROMISES: Readonly<Record<string, Check>> = {
  *'a namespace holds no more GPUs than its maximum'(change, history) {
    if (!isBinding(change) || appOf(change.pod) !== 'borrower') return;
    const held = gpusOf(podsOf('borrower', history.holders()));
    if (held > GUEST.max) yield `the maximum is ${GUEST.max}, and it holds ${held}`;
  },

  *'only lent GPUs are taken back, for their owner, and after reclaimAfter'({ pod, before }, history) {
    if (appOf(pod) !== 'borrower' || !isEvicted(pod) || isEvicted(before)) return;
    if (podsOf('owned', history.all()).length === 0) yield 'no owner has asked for its GPUs';
    if (secondsRun(pod) < RECLAIM_AFTER) yield `it had run for only ${secondsRun(pod)}s`;
    const all = podsOf('borrower', history.all());
    const kept = gpusOf(podsOf('borrower', history.holders()).filter((each) => !isEvicted(each)));
    // A Job that has lost a pod with its node deletes the others.
    if (kept < GUEST.guarantee && !all.some(({ metadata }) => history.removed.has(metadata.uid)))
      yield `its namespace is left with ${kept} of the ${GUEST.guarantee} GPUs that it is guaranteed`;
  },

  *'a job has its max-runtime, yields only to a waiter, and queues again at the back'(change, history) {
    const { pod, before } = change;
    if (appOf(pod) !== 'notebook') return;
    if (isEvicted(pod) && !isEvicted(before)) {
      if (podsOf('turn', history.all()).length === 0) yield 'nobody has waited for its room';
      if (secondsRun(pod) < MAX_RUNTIME) yield `it had run for only ${secondsRun(pod)}s`;
    }
    const isReplacement = podsOf('notebook', history.all()).some(isEvicted) && !isEvicted(pod);
    if (isBinding(change) && change.exact && isReplacement && waiting('turn', history).length > 0)
      yield 'it has taken its room back from the waiter';
  },

  *'only a job with a deadline starts on a closing node'(change) {
    const { metadata, spec } = change.pod;
    if (isBinding(change) && spec.nodeName === CLOSING_NODE && !metadata.labels?.brief && !spec.activeDeadlineSeconds)
      yield 'it has no deadline';
  },

  *'an expedited job goes first'(change, history) {
    const [rush] =
      isBinding(change) && change.exact && change.pod.metadata.labels?.brief ? waiting('rush', history) : [];
    if (!rush) return;
    const life = history.lives.get(rush.metadata.name)!;
    life.overtakers = [...(life.overtakers ?? []), change.pod];
    if (life.overtakers.length > MOST_OVERTAKERS)
      yield `${names(life.overtakers)} have all passed ${rush.metadata.name}`;
  },
};

/** The claimants that have had no node yet. */
export function labWaiters(history: History): string[] {
  return CLAIMANTS.filter((app) => !podsOf(app, history.all()).some(({ spec }) => spec.nodeName));
}

/** For a team with one pod that waits throughout, the time on record must grow exactly as the record's clock does. */
export function miscounted(team: string, before: readonly Usage[], after: readonly Usage[]): string[] {
  const timeOf = (days: readonly Usage[]): number => days.at(-1)?.at ?? NaN;
  const waitIn = (days: readonly Usage[]): number =>
    days.flatMap(({ namespaces }) => namespaces).reduce((sum, [name, , ms]) => sum + (name === team ? ms : 0), 0);
  const [passed, counted] = [timeOf(after) - timeOf(before), waitIn(after) - waitIn(before)];
  return passed > 0 && counted === passed ? [] : [`${counted} ms of waiting are on record for ${passed} ms`];
}
