import { gauge, sample } from '../../api/metrics.js';
import { groupBy } from '../../cache/indexes.js';
import type { PluginMetrics } from '../../framework/plugin.js';
import { heldGpus } from '../../queue/held.js';
import { pastUseOf } from '../../queue/usage.js';

const GPUS = gauge(
  'namespace_gpus',
  "A namespace's GPUs by state: held, waiting, or past for its faded use. Needs metrics.namespaces.",
  'namespace',
  'state',
);
const OLDEST = gauge(
  'namespace_queue_oldest_seconds',
  "Age of a namespace's oldest waiting GPU job. Needs metrics.namespaces.",
  'namespace',
);

/** Of the namespaces that hold GPUs or wait for some. */
export const usageMetrics: PluginMetrics = {
  specs: [GPUS, OLDEST],
  *scrape(view) {
    const { waitingForSlot, slotHolders } = view.cluster;
    const queue = waitingForSlot.items.filter((pod) => view.nodeOf(pod) === undefined);
    const waiting = groupBy(queue, ({ namespace }) => namespace);
    for (const namespace of new Set([...waiting.keys(), ...Array.from(slotHolders.entries(), ([name]) => name)])) {
      const waiters = waiting.get(namespace) ?? [];
      const states = {
        held: heldGpus(namespace, view),
        waiting: waiters.reduce((sum, { gpus }) => sum + gpus, 0),
        past: pastUseOf(namespace, view),
      };
      for (const [state, gpus] of Object.entries(states))
        if (gpus !== undefined) yield sample(GPUS, gpus, { namespace, state });
      const oldest = waiters.reduce((most, { created }) => Math.max(most, view.now - created), 0);
      yield sample(OLDEST, oldest / 1000, { namespace });
    }
  },
};
