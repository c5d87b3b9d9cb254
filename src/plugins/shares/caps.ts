import { PREFIX } from '../../api/keys.js';
import type { Pod } from '../../cache/pod.js';
import { wait, type Filter, type View, type Wait } from '../../framework/plugin.js';
import { capInTheWay, capsOf, capTooLow, takersWith } from '../../queue/caps.js';

/** Keeps plans within `gpu-max` and `gpu-max-slots`. */
export function underCap(pod: Pod, view: View): Wait | Filter | undefined {
  if (!pod.takesSlot || pod.nodeName !== undefined) return undefined;
  const { namespace } = pod;
  const caps = capsOf(namespace, view.cluster);
  if (!caps[0]) return undefined;
  const takers = takersWith(pod, view);
  const tooLow = capTooLow(namespace, takers, view.cluster);
  if (tooLow?.most === 0) return wait(`its namespace is paused: its ${PREFIX}${tooLow.key} is 0`, 'room');
  if (tooLow)
    return wait(`it needs more ${tooLow.unit}s than its namespace's ${PREFIX}${tooLow.key} of ${tooLow.most}`, 'room');
  const reached = capInTheWay(namespace, takers, view);
  const { key, most } = reached ?? caps[0];
  const reason = `room under its namespace's ${key} of ${most}`;
  if (!reached) return { kind: 'nodes', reason, key: '', routine: true, allows: () => true };
  return {
    kind: 'nodes',
    reason,
    key: 'reached',
    allowsNone: true,
    allows: () => false,
    within: () => [],
    isStillValid: (now) => capInTheWay(namespace, takers, now) !== undefined,
  };
}
