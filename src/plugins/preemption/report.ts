import { formatDuration } from '../../api/duration.js';
import { PREFIX } from '../../api/keys.js';
import { timestamp } from '../../api/text.js';
import { isAlive, type Pod } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import type { PluginReport, View } from '../../framework/plugin.js';
import { cause, type Cause } from '../../framework/report.js';
import { finish } from '../../framework/work.js';
import { afterTerminations } from '../../lifecycle/eviction.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { isBeyondGuarantee, isOwed } from '../../queue/guarantees.js';
import { isResting, restsUntil } from '../../queue/overruns.js';
import { soonestReclaim } from '../../queue/reclaims.js';
import { maxRuntimeOf } from '../../queue/run-times.js';
import { whyKeptOff } from './lending.js';

/** If lent GPUs come back for the pod, the other causes and their fixes are beside the point. */
function reclaiming(pod: Pod, present: View, others: readonly Cause[]): Cause[] {
  const view = afterTerminations(present);
  if (!isOwed(pod, view)) return [...others];
  const reclaim = finish(soonestReclaim(podGroupOf(pod, view), view));
  if (reclaim?.leaving.length === 0) return [...others];
  const after = `gpu.reclaimAfter (${formatDuration(gpuConfig(view.config).reclaimAfter)})`;
  const news = !reclaim
    ? 'but no jobs that Berth may evict would leave room for it'
    : reclaim.at > view.now
      ? `so Berth takes lent GPUs back at ${timestamp(reclaim.at)}, when their jobs have run for ${after}`
      : 'so Berth takes lent GPUs back for it';
  return [
    cause('reclaim', `It is within its namespace's guarantee, ${news}`),
    ...(reclaim ? others.filter(({ code }) => code === 'share') : others),
  ];
}

function resting(pod: Pod, view: View): Cause[] {
  if (!isResting(pod, view)) return [];
  const until = timestamp(restsUntil(pod, view));
  const message = `Its workload was evicted for ${PREFIX}max-runtime, so until ${until} it takes no other job's room, except for a guarantee`;
  return [cause('resting', message)];
}

export const preemptionReport: PluginReport = {
  obstacles(pod, view, causes) {
    if (!pod.ours || !pod.takesSlot) return [...causes];
    const keptOff = whyKeptOff(pod, view);
    if (!keptOff) return reclaiming(pod, view, [...resting(pod, view), ...causes]);
    const message = `Only GPUs that other namespaces are guaranteed are left for it, and it may not borrow them: ${keptOff.why}`;
    const fix = `${keptOff.change}, or have its namespace's ${PREFIX}gpu-guarantee raised`;
    return [cause('guaranteed', message, fix)];
  },

  explain(pod, view) {
    const limit = maxRuntimeOf(pod, view.cluster);
    if (limit === undefined || pod.startedAt === undefined || !isAlive(pod)) return [];
    const whose = isBeyondGuarantee(pod, view) ? '' : ' of its own namespace, whose guarantee keeps it from others';
    const message = `Its namespace's ${PREFIX}max-runtime is ${formatDuration(limit)}, so from ${timestamp(pod.startedAt + limit)} it can be evicted for a waiting job${whose}`;
    return [cause('max-runtime', message)];
  },
};
