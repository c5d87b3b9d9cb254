// In a forecast of the queue, the leader's part is played by the same code, and its records stay in memory.
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { mayBePassed } from './contenders.js';
import { imaginedIn, reservationRecord } from './record.js';
import { reserve } from './reserve.js';

export function* foreseeReservations(view: View): Work<void> {
  const imagined = imaginedIn(view);
  if (!imagined) return;
  // Nobody joins the queue of a forecast, so the answer holds.
  imagined.arePossible ??= mayBePassed(view);
  if (!imagined.arePossible) return;
  for (const action of (yield* reserve(view)).actions) {
    if (action.kind !== 'mark') continue;
    const record = reservationRecord.read({
      [reservationRecord.annotation]: action.annotations?.[reservationRecord.annotation] ?? '',
    });
    if (record) imagined.records.set(action.target.uid, record);
    else imagined.records.delete(action.target.uid);
  }
}
