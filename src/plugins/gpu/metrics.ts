import { sample, type MetricSpec } from '../../api/metrics.js';
import { capacityOf, gpuNodes } from '../../cache/gpus.js';
import type { Pod } from '../../cache/pod.js';
import { slotsTaken } from '../../fit/slots.js';
import type { PluginMetrics } from '../../framework/plugin.js';
import { isCapped } from '../../queue/caps.js';
import { KeptRoom, reservedAgainst } from '../../queue/reservations.js';
import { damaged } from './damage.js';
import { freeSlots } from './report.js';

const SLOTS: MetricSpec = {
  name: 'gpu_slots',
  type: 'gauge',
  help: 'GPU slots by state: used or free.',
  labels: ['state'],
};
const GPUS: MetricSpec = {
  name: 'gpus',
  type: 'gauge',
  help: 'GPUs by state: used, free, or stranded on a node that has no free slot or takes no jobs.',
  labels: ['state'],
};
const LENGTH: MetricSpec = { name: 'gpu_queue_length', type: 'gauge', help: 'GPU jobs that wait for a node.' };
const OLDEST: MetricSpec = {
  name: 'gpu_queue_oldest_seconds',
  type: 'gauge',
  help: 'Age of the oldest waiting GPU job.',
};
const CAPPED: MetricSpec = {
  name: 'gpu_queue_capped',
  type: 'gauge',
  help: 'Waiting GPU jobs whose namespace is at its cap.',
};
const OLDEST_UNCAPPED: MetricSpec = {
  name: 'gpu_queue_oldest_uncapped_seconds',
  type: 'gauge',
  help: 'Age of the oldest waiting GPU job whose namespace is not at its cap.',
};
const WAIT: MetricSpec = {
  name: 'gpu_queue_wait_seconds',
  type: 'histogram',
  help: "Time from a GPU job's creation to its bind.",
};
const DAMAGED: MetricSpec = {
  name: 'gpu_damaged_claims',
  type: 'gauge',
  help: 'Claims that cannot be read. Each closes its node.',
};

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
