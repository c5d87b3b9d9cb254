// Everything that the page shows at one moment.
import { HELD } from '../api/keys.js';
import { keyOf } from '../api/refs.js';
import { timestamp } from '../api/text.js';
import type { NodeInfo } from '../cache/node-info.js';
import { compareText } from '../cache/pod.js';
import type { Gaps } from '../framework/report.js';
import { viewOf, type Basis } from '../framework/view.js';
import { statusJson, statusOf } from '../report/status.js';
import type { NodeReply, NodeSummary, Picture, Status, WaitingPod } from './protocol.js';

/** The cluster, as far as the caller may read it. */
export interface Reading extends Basis, Pick<Picture, 'evictions' | 'fault'> {
  readonly kind: 'reading';
  readonly gaps: Gaps;
  readonly notes: readonly string[];
}

/** Puts gpu-2 before gpu-10. */
const NATURAL = new Intl.Collator('en', { numeric: true });

export function pictureOf(reading: Reading, now: number): Picture {
  const { cluster, gaps, notes, evictions, fault } = reading;
  const status = statusJson(statusOf(viewOf(reading, now), { gaps, namespace: undefined })) as Status;
  const nodes = [...cluster.nodeInfos.values()].map((info) => summaryOf(info, gaps));
  return {
    kind: 'picture',
    status: { ...status, notes: [...notes, ...status.notes] },
    nodes: gaps.has('Node') ? null : nodes.sort((a, b) => NATURAL.compare(a.name, b.name)),
    waiting: waitingOutside(status, reading),
    evictions,
    fault,
  };
}

export function podsOn(node: string, { cluster }: Reading): NodeReply {
  const pods = [...cluster.podsOn(node)].map(({ namespace, name, phase, deletesAt }) => ({
    namespace,
    name,
    phase: deletesAt === undefined ? phase : 'Terminating',
  }));
  return { pods: pods.sort((a, b) => compareText(keyOf(a), keyOf(b))) };
}

function summaryOf({ node, pods, used }: NodeInfo, gaps: Gaps): NodeSummary {
  const { cpu } = node.allocatable;
  return {
    name: node.name,
    os: node.os,
    state: node.notReadySince !== undefined ? 'not ready' : node.cordoned ? 'cordoned' : 'ready',
    pods: gaps.has('Pod') ? null : pods.size,
    cpu: gaps.has('Pod') || !cpu ? null : Math.round((100 * (used.cpu ?? 0)) / cpu),
  };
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
      message: problems[0] ?? (conditions[HELD]?.met ? conditions[HELD] : conditions.PodScheduled)?.message ?? null,
    }));
}
