// A controller makes its pods a few at a time, so a large gang is complete later than a small one that came after it.
import { byQueueOrder } from '../../cache/pod.js';
import { openNodes } from '../../fit/slots.js';
import type { Reservation, View } from '../../framework/plugin.js';
import { KeptRoom, keyOfAssignments } from '../../queue/reservations.js';
import { GANG_FORMING_MS } from '../../queue/timing.js';
import { neverFits } from './capacity.js';
import { gangOf, gangsOf } from './gang.js';

/** Keeps free slots for the gangs whose pods are still being made, from the jobs that came just after them. */
export function* forFormingGangs(view: View): Iterable<Reservation> {
  const { cluster, now } = view;
  const forming = gangsOf(cluster)
    .short()
    .flatMap((gang) => {
      const first = gang.starters.find(({ takesSlot }) => takesSlot);
      return first?.controller && now < first.created + GANG_FORMING_MS && !neverFits(gang, view)
        ? { first, gang }
        : [];
    })
    .sort((a, b) => byQueueOrder(a.first, b.first));
  if (forming.length === 0) return;
  const kept = new KeptRoom(view);
  for (const { first, gang } of forming) {
    const coming = Array.from({ length: gang.missing }, (_, index) => ({ ...first, uid: `${first.uid}+${index}` }));
    const assignments = kept.fill([...gang.starters.filter(({ takesSlot }) => takesSlot), ...coming], () =>
      openNodes(view),
    );
    // The gangs after this one would find no room either.
    if (assignments.length === 0 && forming.every((other) => other.first.needs === first.needs)) return;
    yield {
      key: keyOfAssignments(assignments),
      assignments,
      yieldsTo(pod) {
        const [lead = pod] = gangOf(pod, cluster)?.starters ?? [];
        return !pod.takesSlot || lead.created < first.created || byQueueOrder(lead, first) <= 0;
      },
    };
  }
}
