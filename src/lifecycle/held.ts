// A wait on permit is published on the pod: as a condition for its user, and as a record that keeps its room.
import { condition } from '../api/conditions.js';
import { HELD } from '../api/keys.js';
import { heldRecord } from '../api/records.js';
import type { Pod } from '../cache/pod.js';
import type { Mark } from '../framework/actions.js';

/** With a node, its room is kept on record. Without one, this is only a message. */
export function publishWait(pod: Pod, message: string, node: string | undefined, now: number): Mark {
  const conditions = [condition(HELD, true, node === undefined ? 'Gathering' : 'Reserved', message, now)];
  return { kind: 'mark', target: pod, conditions, annotations: node === undefined ? node : heldRecord.write({ node }) };
}

export function retractWait(pod: Pod, now: number): Mark {
  const conditions = [condition(HELD, false, pod.nodeName === undefined ? 'Released' : 'Bound', '', now)];
  return { kind: 'mark', target: pod, annotations: heldRecord.erase(), conditions };
}
