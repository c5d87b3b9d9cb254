// Everything that the page shows at one moment.
import { SIGNATURE } from '../api/hooks.js';
import { HELD } from '../api/keys.js';
import { keyOf } from '../api/refs.js';
import { compareNames, timestamp } from '../api/text.js';
import type { NodeInfo } from '../cache/node-info.js';
import { compareText, hasData, isQueueGated } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import type { Gaps } from '../framework/report.js';
import { viewOf, type Basis } from '../planner/view.js';
import type { PodEvent } from '../report/endings.js';
import { stateOf } from '../report/explain.js';
import { nodeCauses } from '../report/health.js';
import { lastAnswerTo } from '../report/last-answer.js';
import { startOf } from '../report/no-estimate.js';
import { statusJson, statusOf } from '../report/status.js';
import { evictionsIn, oldestFirst, withFailedPairs } from './history.js';
import type { Named, NodeReply, NodeSummary, Picture, PodSummary, QueueEntry, Status, WaitingPod } from './protocol.js';

/** The cluster, as far as the caller may read it. */
export interface Reading extends Basis, Pick<Picture, 'fault'> {
  readonly kind: 'reading';
  readonly gaps: Gaps;
  readonly notes: readonly string[];
  /** Those of evictions, failed pairs and, for a tenant, gates. Null if the caller may not list Events. */
  readonly events: readonly PodEvent[] | null;
  /** Whether Berth renews its Lease. Undefined if the caller may not read that. */
  readonly berthRuns: boolean | undefined;
}

export function pictureOf(reading: Reading, now: number): Picture {
  const { cluster, gaps, notes, fault } = reading;
  const view = viewOf(reading, now);
  const events = oldestFirst(reading.events ?? []);
  const status = statusJson(statusOf(view, { gaps, namespace: undefined })) as Status;
  const nodes = [...cluster.nodeInfos.values()].map((info) => summaryOf(info, gaps));
  return {
    kind: 'picture',
    status: {
      ...status,
      queue: withGateCauses(status.queue, events, reading),
      pairs: withFailedPairs(status.pairs, events),
      notes: [...notes, ...status.notes],
    },
    noEstimate: firstWithoutEstimate(status.queue, view, gaps),
    nodes: gaps.has('Node') ? null : nodes.sort((a, b) => compareNames(a.name, b.name)),
    pods: podsOfBerth(reading),
    waiting: waitingOutside(status, reading),
    evictions: reading.events && evictionsIn(events, reading),
    outage: outageOf(reading),
    fault,
  };
}

export function podsOn(name: string, { cluster }: Reading): NodeReply {
  const node = cluster.nodes.get(name);
  // A kubelet that has stopped reporting leaves its pods as they last were.
  const isSilent = node?.troubles.includes('NodeStatusUnknown');
  const pods = [...cluster.podsOn(name)].map(({ namespace, name, phase, deletesAt }) => ({
    namespace,
    name,
    phase: deletesAt !== undefined ? 'Terminating' : isSilent && phase === 'Running' ? 'Unknown' : phase,
  }));
  return { causes: node ? nodeCauses(node) : [], pods: pods.sort(byName) };
}

function byName(a: Named, b: Named): number {
  return compareText(a.namespace, b.namespace) || compareNames(a.name, b.name);
}

function outageOf({ berthRuns, cluster }: Reading): string | null {
  if (berthRuns !== undefined) return berthRuns ? null : 'Berth is not running: no replica renews its Lease.';
  // A tenant has only kube-scheduler's word. An error from a Berth that runs is signed.
  const isUnreached = cluster.waiting.items.some(({ ours, conditions: { PodScheduled: said } }) => {
    return (
      ours && said?.reason === 'SchedulerError' && /\/filter"/.test(said.message) && !said.message.includes(SIGNATURE)
    );
  });
  return isUnreached ? 'kube-scheduler cannot reach Berth.' : null;
}

function summaryOf({ node, pods, used }: NodeInfo, gaps: Gaps): NodeSummary {
  const { cpu } = node.allocatable;
  const ailing = node.notReadySince === undefined ? 'unhealthy' : 'not ready';
  return {
    name: node.name,
    os: node.os,
    state: node.troubles.length > 0 ? ailing : node.cordoned ? 'cordoned' : 'ready',
    pods: gaps.has('Pod') ? null : pods.size,
    cpu: gaps.has('Pod') || !cpu ? null : Math.round((100 * (used.cpu ?? 0)) / cpu),
  };
}

function podsOfBerth({ cluster }: Reading): PodSummary[] {
  return [...cluster.pods.values()]
    .filter((pod) => pod.ours || hasData(pod))
    .map((pod) => ({
      namespace: pod.namespace,
      name: pod.name,
      state: stateOf(pod),
      node: pod.nodeName ?? null,
      owner:
        (pod.controller?.kind === 'StatefulSet' ? pod.labels['controller-revision-hash'] : pod.controller?.name) ??
        null,
    }))
    .sort(byName);
}

/** kube-scheduler never looks at a gated pod, so a tenant has its cause only from Berth's Event. */
function withGateCauses(queue: readonly QueueEntry[], events: readonly PodEvent[], { cluster }: Reading): QueueEntry[] {
  const causes = new Map<string, string | undefined>();
  for (const { reason, message, involvedObject } of events) {
    const pod = reason === 'Gated' && cluster.pods.get(involvedObject?.uid ?? '');
    if (pod && isQueueGated(pod)) causes.set(keyOf(pod), message);
  }
  return queue.map((entry) => ({ ...entry, message: causes.get(keyOf(entry)) ?? entry.message }));
}

function firstWithoutEstimate(queue: readonly QueueEntry[], view: View, gaps: Gaps): Picture['noEstimate'] {
  const entry = queue.find(({ position, estimatedStart }) => position !== null && !estimatedStart);
  const pod = entry && [...view.cluster.byNamespace.get(entry.namespace)].find(({ name }) => name === entry.name);
  const why = pod && startOf(pod, view, gaps).noEstimate;
  return why ? { namespace: pod.namespace, name: pod.name, ...why } : null;
}

function waitingOutside({ queue }: Status, { cluster }: Reading): WaitingPod[] {
  const queued = new Set(
    queue.flatMap(({ namespace, name, with: others }) => [name, ...others].map((each) => `${namespace}/${each}`)),
  );
  return cluster.waiting.items
    .filter((pod) => !queued.has(keyOf(pod)))
    .map(({ namespace, name, created, conditions, problems }) => ({
      namespace,
      name,
      since: timestamp(created),
      message: problems[0] ?? (conditions[HELD]?.met ? conditions[HELD].message : lastAnswerTo(conditions)) ?? null,
    }));
}
