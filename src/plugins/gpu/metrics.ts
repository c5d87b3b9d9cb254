import { gauge, histogram, sample } from '../../api/metrics.js';
import { capacityOf, gpuNodes } from '../../cache/gpus.js';
import type { Pod } from '../../cache/pod.js';
import { slotsTaken } from '../../fit/slots.js';
import type { PluginMetrics } from '../../framework/plugin.js';
import { isCapped } from '../../queue/caps.js';
import { KeptRoom, reservedAgainst } from '../../queue/reservations.js';
import { damaged } from './damage.js';
import { freeSlots } from './report.js';

const SLOTS = gauge('gpu_slots', 'GPU slots by state: used or free.', 'state');
const GPUS = gauge(
  'gpus',
  'GPUs by state: used, free, or stranded on a node that has no free slot or takes no jobs.',
  'state',
);
const LENGTH = gauge('gpu_queue_length', 'GPU jobs that wait for a node.');
const OLDEST = gauge('gpu_queue_oldest_seconds', 'Age of the oldest waiting GPU job.');
const CAPPED = gauge('gpu_queue_capped', 'Waiting GPU jobs whose namespace is at its cap.');
const OLDEST_UNCAPPED = gauge(
  'gpu_queue_oldest_uncapped_seconds',
  'Age of the oldest waiting GPU job whose namespace is not at its cap.',
);
const WAIT = histogram('gpu_queue_wait_seconds', "Time from a GPU job's creation to its bind.");
const DAMAGED = gauge('gpu_damaged_claims', 'Claims that cannot be read. Each closes its node.');

export const gpuMetrics: PluginMetrics = {
  specs: [SLOTS, GPUS, LENGTH, OLDEST, CAPPED, OLDEST_UNCAPPED, WAIT, DAMAGED],
  scrape(view) {
    let [used, free] = [0, 0];
    const gpus = { used: 0, free: 0, stranded: 0 };
    for (const info of view.nodeInfos(gpuNodes(view.cluster))) {
      const taken = slotsTaken(info, view);
      used += Number.isFinite(taken) ? taken : info.node.slots;
      const open = freeSlots(info, view);
      free += open;
      gpus.used += info.gpus;
      gpus[open > 0 ? 'free' : 'stranded'] += Math.max(0, capacityOf(info.node) - info.gpus);
    }
    const queue = view.cluster.waitingForSlot.items.filter((pod) => view.nodeOf(pod) === undefined);
    const uncapped = queue.filter(
      (pod) => !isCapped(pod, view) && KeptRoom.of(reservedAgainst(pod, view), view).leavesCap(pod),
    );
    const oldestOf = (pods: readonly Pod[]): number =>
      pods.reduce((oldest, { created }) => Math.max(oldest, view.now - created), 0) / 1000;
    return [
      sample(SLOTS, used, { state: 'used' }),
      sample(SLOTS, free, { state: 'free' }),
      ...Object.entries(gpus).map(([state, amount]) => sample(GPUS, amount, { state })),
      sample(LENGTH, queue.length),
      sample(OLDEST, oldestOf(queue)),
      sample(CAPPED, queue.length - uncapped.length),
      sample(OLDEST_UNCAPPED, oldestOf(uncapped)),
      sample(DAMAGED, damaged(view.cluster).length),
    ];
  },
  postBind: ({ takesSlot, created }, now) => (takesSlot ? sample(WAIT, (now - created) / 1000) : undefined),
};
