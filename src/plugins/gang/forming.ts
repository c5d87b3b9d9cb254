// A Job makes its pods a few at a time, so a large gang is complete later than a small one that came after it.
import { byQueueOrder } from '../../cache/pod.js';
import { openNodes } from '../../fit/slots.js';
import type { Reservation, View } from '../../framework/plugin.js';
import { KeptRoom, keyOfAssignments } from '../../queue/reservations.js';
import { neverFits } from './capacity.js';
import { gangOf, gangsOf } from './gangs.js';

/** Keeps free slots for the gangs whose Jobs are making their pods, from the jobs behind them. */
export function* forFormingGangs(view: View): Iterable<Reservation> {
  const { cluster } = view;
  const forming = gangsOf(cluster)
    .list('short')
    .flatMap((gang) => {
      const first = gang.isForming ? gang.starters.find(({ takesSlot }) => takesSlot) : undefined;
      return first && !neverFits(gang, view) ? { first, gang, place: gang.founder ?? first } : [];
    })
    .sort((a, b) => byQueueOrder(a.place, b.place));
  if (forming.length === 0) return;
  const kept = new KeptRoom(view);
  for (const { first, gang, place } of forming) {
    const pods = [...gang.starters.filter(({ takesSlot }) => takesSlot), ...gang.standIns(first)];
    const assignments = kept.fill(pods, () => openNodes(view));
    // The gangs after this one would find no room either.
    if (assignments.length === 0 && forming.every((other) => other.first.needs === first.needs)) return;
    yield {
      key: keyOfAssignments(assignments),
      assignments,
      yieldsTo(pod) {
        const other = gangOf(pod, cluster);
        return (
          !pod.takesSlot || other === gang || byQueueOrder(other?.founder ?? other?.starters[0] ?? pod, place) <= 0
        );
      },
    };
  }
}
