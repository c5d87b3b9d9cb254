// A plan ends when all its pods have nodes, or when it can no longer come true.
import { sample } from '../../api/metrics.js';
import { DEFRAGMENT } from '../../api/timing.js';
import { warn, type Action, type Plan } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { afterTerminations } from '../../lifecycle/eviction.js';
import { plan } from '../../planner/planner.js';
import { defragmentConfig, NAME } from './config.js';
import { withoutPlans } from './kept.js';
import { PLANS } from './metrics.js';
import { eraseRoom, plansOf, type Progress } from './record.js';

/** No pod of a plan could be placed while Berth was down or its view was stale, so the time before `since` does not count. */
export function* endPlans(view: View, since: number): Work<Plan> {
  const { cluster, now } = view;
  const actions: Action[] = [];
  let recheckAt: number | undefined;
  for (const progress of plansOf(cluster)) {
    const { waiter, room, waits, staying, open } = progress;
    const deadline = Math.max(room.until, since + DEFRAGMENT.patienceMs);
    // Once the waiter is bound, those that were not evicted yet stay for good.
    if (!waits && (open.length <= staying.length || now >= deadline)) {
      actions.push({ ...eraseRoom(waiter, 'Placed', now), done: () => [sample(PLANS, 1, { result: 'placed' })] });
      continue;
    }
    if (now < deadline) recheckAt = Math.min(recheckAt ?? Infinity, deadline);
    // A waiter that has a node is about to be bound.
    if (view.nodeOf(waiter) !== undefined) continue;
    const cause = now >= deadline ? 'the moves did not end in time' : yield* whyVoid(progress, view);
    if (cause === undefined) continue;
    const notice = warn(waiter, 'RoomGivenUp', `Berth no longer clears node ${room.node} for this pod: ${cause}`);
    actions.push({
      ...eraseRoom(waiter, 'GivenUp', now),
      done: () => [notice, sample(PLANS, 1, { result: 'given-up' })],
    });
  }
  return { actions, recheckAt };
}

function* whyVoid({ waiter, room, staying }: Progress, view: View): Work<string | undefined> {
  if (staying.length > 0 && !defragmentConfig(view.config).enabled) return 'defragment.enabled is off';
  const later = withoutPlans(afterTerminations(view));
  for (const pod of staying) later.forget(pod);
  const outcome = yield* plan([waiter], later, { among: () => [{ name: room.node }], except: NAME });
  return outcome.kind === 'unfit' ? 'it would not fit there any more' : undefined;
}
