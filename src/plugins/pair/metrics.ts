import { sample, type MetricSpec } from '../../api/metrics.js';
import type { Pod } from '../../cache/pod.js';
import type { PluginMetrics } from '../../framework/plugin.js';
import { byRole, hasSucceeded, isActive, isClient, isFailedByBerth, PAIR_STATES, pairStateOf } from './state.js';

const PAIRS: MetricSpec = {
  name: 'pairs',
  type: 'gauge',
  help: 'Pairs by state: waiting, starting, running or ending.',
  labels: ['state'],
};
const OUTCOMES: MetricSpec = {
  name: 'pair_outcomes_total',
  type: 'counter',
  help: 'Pairs that ended: succeeded, failed or deleted.',
  labels: ['outcome'],
};
const START: MetricSpec = {
  name: 'pair_start_seconds',
  type: 'histogram',
  help: "Time from a client's creation to its bind.",
};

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
