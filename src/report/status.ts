// What `berth status` knows. These types are the JSON that it prints, which docs/cli.md promises to users.
import { compareText, hasOtherGate, isAlive, isQueueGated, type Pod } from '../cache/pod.js';
import { keyOf } from '../api/refs.js';
import { Group } from '../plugins/colocation/group.js';
import { reasonOf, standingOf } from '../framework/decision.js';
import { queueEntries } from '../plugins/gpu/queue.js';
import { hasFreeSlot, slotsTaken } from '../plugins/gpu/slots.js';
import { isClient, pairStateOf, partnerOf, type PAIR_STATES } from '../plugins/pair/state.js';
import type { Finding, View, VIOLATIONS } from '../framework/plugin.js';
import { holdersOf, idleGpus, type Named } from './gpus.js';
import { canJudge, seesAllNodesAndPods, type Gaps } from './sight.js';
import { tasksOf, type TaskStatus } from './tasks.js';
import { count, timestamp } from './text.js';

/** A number is null where the caller may not read all that it depends on. */
export interface GpuNodeStatus {
  readonly name: string;
  readonly slots: number | null;
  readonly freeSlots: number | null;
  readonly gpus: number | null;
  readonly idleGpus: number | null;
  readonly holders: readonly Named[];
}

export interface QueueStatus extends Named {
  readonly position: number | null;
  /** The other pods of its pair or group. */
  readonly with: readonly string[];
  readonly priority: number;
  readonly since: string;
  readonly gated: boolean;
  readonly message: string | null;
}

export interface PairStatus {
  readonly namespace: string;
  readonly state: (typeof PAIR_STATES)[number];
  readonly client: string | null;
  readonly clientNode: string | null;
  readonly server: string | null;
  readonly serverNode: string | null;
}

export interface GroupStatus extends Named {
  readonly state: 'waiting' | 'together' | 'split' | 'moving' | 'unknown';
  readonly members: number;
  readonly placed: number;
  readonly nodes: readonly string[];
}

export interface ViolationStatus {
  readonly namespace: string;
  readonly pod: string;
  readonly reason: (typeof VIOLATIONS)[number];
  readonly message: string;
}

export interface Status {
  readonly gpuNodes: readonly GpuNodeStatus[];
  readonly queue: readonly QueueStatus[];
  readonly pairs: readonly PairStatus[];
  readonly groups: readonly GroupStatus[];
  readonly violations: readonly ViolationStatus[];
  readonly tasks: readonly TaskStatus[];
  readonly notes: readonly string[];
}

/** Without a namespace, all of them. GPU nodes and queue positions are the whole cluster's either way. */
export function statusOf(view: View, gaps: Gaps, namespace: string | undefined): Status {
  const shown = (item: { readonly namespace: string }): boolean => (namespace ?? item.namespace) === item.namespace;
  const pods = [...view.cluster.pods.values()].filter(shown).sort((a, b) => compareText(keyOf(a), keyOf(b)));
  const queue = queueOf(view, gaps);
  const elsewhere = queue.filter((entry) => !shown(entry)).length;
  const tasks = pods.flatMap((pod) => tasksOf(pod, view, gaps));
  const groups = [...view.cluster.byGroup.entries()].map(([key]) => key).sort(compareText);
  return {
    gpuNodes: gpuNodesOf(view, gaps).sort((a, b) => compareText(a.name, b.name)),
    queue: queue.filter(shown),
    pairs: pods.flatMap((pod) => pairOf(pod, view) ?? []),
    groups: groups.flatMap((key) => groupOf(new Group(key, view), gaps) ?? []).filter(shown),
    violations: findingsOf(view, gaps)
      .flatMap(({ pod, reason, message }) =>
        reason === 'preemption' ? [] : { namespace: pod.namespace, pod: pod.name, reason, message },
      )
      .filter(shown),
    tasks: [...new Map(tasks.map((task) => [`${task.namespace}/${task.job}`, task])).values()],
    notes: elsewhere > 0 ? [`The queue also has ${count(elsewhere, 'job')} of other namespaces; -A shows them.`] : [],
  };
}

export function findingsOf(view: View, gaps: Gaps): Finding[] {
  if (!seesAllNodesAndPods(gaps)) return [];
  return view.rules.flatMap((rule) => rule.findings?.(view) ?? []).filter(({ pod }) => canJudge(pod, gaps));
}

function gpuNodesOf(view: View, gaps: Gaps): GpuNodeStatus[] {
  const { cluster } = view;
  if (gaps.has('Node')) {
    const byNode = new Map<string, Named[]>();
    for (const { uid, gpuJob, namespace, name } of cluster.pods.values()) {
      const node = gpuJob ? cluster.seatOf(uid) : undefined;
      if (node !== undefined) byNode.set(node, [...(byNode.get(node) ?? []), { namespace, name }]);
    }
    return [...byNode].map(([name, holders]) => ({
      name,
      slots: null,
      freeSlots: null,
      gpus: null,
      idleGpus: null,
      holders,
    }));
  }
  return [...cluster.gpuSites].map((site) => ({
    name: site.name,
    slots: site.node.slots,
    freeSlots: gaps.has('Pod') ? null : hasFreeSlot(site, view) ? site.node.slots - slotsTaken(site, view) : 0,
    gpus: site.node.gpus,
    idleGpus: gaps.has('Pod') ? null : idleGpus(site, view),
    holders: holdersOf(site, view),
  }));
}

function queueOf(view: View, gaps: Gaps): QueueStatus[] {
  const entry = (pod: Pod, members: readonly Pod[], position: number | null, message: string | null): QueueStatus => ({
    position,
    namespace: pod.namespace,
    name: pod.name,
    with: members.filter((member) => member !== pod).map(({ name }) => name),
    priority: pod.priority,
    since: timestamp(members.reduce((oldest, { created }) => Math.min(oldest, created), pod.created)),
    gated: pod.gates.length > 0 || members.some(isQueueGated),
    message,
  });
  const queued = [...queueEntries(view)].map(({ lead, members }, index) => {
    const standing = canJudge(lead, gaps) ? standingOf(lead, view) : undefined;
    const message = standing ? reasonOf(standing.admitted, standing.unit) : lead.conditions.PodScheduled?.message;
    return entry(lead, members, gaps.has('Pod') ? null : index + 1, message ?? null);
  });
  // These have no place until their owner lifts the gate, but whoever looks for them looks here.
  const outside = view.cluster.waiting.items.filter((pod) => pod.gpuJob && hasOtherGate(pod));
  return [...queued, ...outside.map((pod) => entry(pod, [], null, `has the scheduling gate ${pod.gates.join(', ')}`))];
}

/** A pair is listed under its client, and a server that has none yet by itself. */
function pairOf(pod: Pod, { cluster }: View): PairStatus | undefined {
  const { namespace, name, nodeName = null, records, intent } = pod;
  if (!isClient(pod)) {
    if (intent.pair?.form !== 'labels' || records.match || !isAlive(pod)) return undefined;
    return { namespace, state: 'waiting', client: null, clientNode: null, server: name, serverNode: nodeName };
  }
  const state = pairStateOf(pod, cluster);
  if (state === 'ended') return undefined;
  const serverNode = cluster.seatOf(partnerOf(pod, cluster)?.uid ?? '') ?? null;
  const clientNode = nodeName ?? cluster.seatOf(pod.uid) ?? null;
  return { namespace, state, client: name, clientNode, server: records.match?.name ?? null, serverNode };
}

function groupOf(group: Group, gaps: Gaps): GroupStatus | undefined {
  const { members, name } = group;
  if (!members[0]) return undefined;
  const placed = members.flatMap(({ nodeName }) => nodeName ?? []);
  const nodes = [...new Set(placed)].sort(compareText);
  const state = (): GroupStatus['state'] => {
    if (group.move) return 'moving';
    if (nodes.length > 1 && group.topologyKey === undefined) return 'split';
    if (nodes.length > 1 && gaps.has('Node')) return 'unknown';
    if (group.occupied().length > 1) return 'split';
    return placed.length < members.length ? 'waiting' : 'together';
  };
  return {
    namespace: members[0].namespace,
    name,
    state: state(),
    members: members.length,
    placed: placed.length,
    nodes,
  };
}
