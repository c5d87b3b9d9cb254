import { PREFIX } from '../../api/keys.js';
import type { Pod } from '../../cache/pod.js';
import { wait, type Filter, type View, type Wait } from '../../framework/plugin.js';
import { roomUnderCap, takersWith } from '../../queue/caps.js';
import { termsOf } from '../../queue/terms.js';

/** Keeps plans within `gpu-max-slots`. */
export function underCap(pod: Pod, view: View): Wait | Filter | undefined {
  if (!pod.takesSlot || pod.nodeName !== undefined) return undefined;
  const { namespace } = pod;
  const { cap } = termsOf(namespace, view.cluster);
  if (cap === undefined) return undefined;
  const takers = takersWith(pod, view);
  if (takers.size > cap)
    return wait(`it needs more GPU slots than its namespace's ${PREFIX}gpu-max-slots of ${cap}`, 'room');
  const isOpen = (now: View): boolean => takers.size <= roomUnderCap(namespace, now, takers);
  const reason = `room under its namespace's gpu-max-slots of ${cap}`;
  if (isOpen(view)) return { kind: 'nodes', reason, key: '', routine: true, allows: () => true };
  return {
    kind: 'nodes',
    reason,
    key: 'reached',
    allowsNone: true,
    allows: () => false,
    within: () => [],
    isStillValid: (now) => !isOpen(now),
  };
}
