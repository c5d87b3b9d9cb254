import { counter, gauge, histogram, sample } from '../../api/metrics.js';
import type { Pod } from '../../cache/pod.js';
import type { PluginMetrics } from '../../framework/plugin.js';
import { byRole, hasSucceeded, isActive, isClient, isFailedByBerth, PAIR_STATES, pairStateOf } from './state.js';

const PAIRS = gauge('pairs', 'Pairs by state: waiting, starting, running or ending.', 'state');
const OUTCOMES = counter('pair_outcomes_total', 'Pairs that ended: succeeded, failed or deleted.', 'outcome');
const START = histogram('pair_start_seconds', "Time from a client's creation to its bind.");

function outcomeOf(client: Pod | undefined): string {
  if (!client || (client.deletesAt !== undefined && !isFailedByBerth(client))) return 'deleted';
  return hasSucceeded(client) ? 'succeeded' : 'failed';
}

export const pairMetrics: PluginMetrics = {
  specs: [PAIRS, OUTCOMES, START],
  scrape({ cluster }) {
    const states = [...byRole(cluster).get('client')].map((client) => pairStateOf(client, cluster));
    return PAIR_STATES.map((state) => sample(PAIRS, states.filter((each) => each === state).length, { state }));
  },
  postBind: (pod, now) => (isClient(pod) ? sample(START, (now - pod.created) / 1000) : undefined),
  podChanged: (before, after) =>
    isClient(before) && isActive(before) && !(after && isActive(after))
      ? sample(OUTCOMES, 1, { outcome: outcomeOf(after) })
      : undefined,
};
