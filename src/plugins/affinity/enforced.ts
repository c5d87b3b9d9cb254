import { parseBoolean } from '../../api/keys.js';
import { podData, podIndex } from '../../cache/extensions.js';
import { isAlive, isFinished, type Pod } from '../../cache/pod.js';

export const KEY = 'required-during-execution';

/** How the pod's required affinities must keep holding while it runs, if they must. */
export const enforcementOf = podData(
  KEY,
  ({ keys }) => keys.read(KEY, parseMode, '"true", "strict" or "false"') || undefined,
);

function parseMode(text: string): 'true' | 'strict' | false | undefined {
  return text.toLowerCase() === 'strict' ? 'strict' : parseBoolean(text) && 'true';
}

/** Those pods. Pods of one set share their namespace and their pod affinities. */
export const enforcing = podIndex((pod) =>
  enforcementOf(pod) && !isFinished(pod)
    ? pod.namespace + JSON.stringify([pod.needs.affinity, pod.needs.antiAffinity])
    : undefined,
);

export function isRunning(pod: Pod): boolean {
  return isAlive(pod) && pod.nodeName !== undefined;
}

/** Those of them that run and need an anchor. Pods of one set share their namespace and their pod affinity. */
export const depending = podIndex((pod) =>
  enforcementOf(pod) && isRunning(pod) && pod.needs.affinity.length > 0
    ? pod.namespace + JSON.stringify(pod.needs.affinity)
    : undefined,
);
