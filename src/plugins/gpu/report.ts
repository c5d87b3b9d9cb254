import { PREFIX } from '../../api/keys.js';
import { keyOf } from '../../api/refs.js';
import { compareNames, count, some } from '../../api/text.js';
import { countGpus, gpuNodes, gpusOf } from '../../cache/gpus.js';
import { groupBy } from '../../cache/indexes.js';
import type { NodeInfo } from '../../cache/node-info.js';
import type { Pod } from '../../cache/pod.js';
import { oversizeIn } from '../../fit/oversize.js';
import { hasFreeSlot, slotsTaken } from '../../fit/slots.js';
import type { PluginReport, View } from '../../framework/plugin.js';
import { cause, section, type Cause, type Gaps, type Named } from '../../framework/report.js';
import { suitableNodes } from '../../planner/filter.js';
import { planQuickly } from '../../planner/planner.js';
import { isCapped } from '../../queue/caps.js';
import { isClosed } from '../../queue/closing.js';
import { damaged, describeDamage } from './damage.js';

/** A number is null where the caller may not read all that it depends on. */
interface GpuNodeStatus {
  readonly name: string;
  readonly slots: number | null;
  readonly freeSlots: number | null;
  readonly gpus: number | null;
  /** GPUs that no pod asks for. */
  readonly idleGpus: number | null;
  readonly holders: readonly Named[];
}

export const gpuReport: PluginReport = {
  status: (view, scope) =>
    section<GpuNodeStatus>(
      {
        field: 'gpuNodes',
        order: 10,
        title: 'GPU nodes',
        columns: {
          NODE: (node) => node.name,
          SLOTS: (node) => node.slots,
          FREE: (node) => node.freeSlots,
          GPUS: (node) => node.gpus,
          IDLE: (node) => node.idleGpus,
          HOLDERS: (node) => some(node.holders.map(keyOf)),
        },
      },
      nodesOf(view, scope.gaps).sort((a, b) => compareNames(a.name, b.name)),
      scope,
      [...damaged(view.cluster).map((claim) => describeDamage(claim, view.cluster).message), ...badLabels(view)],
    ),
  unsuited: (pod, node) => (pod.takesSlot && !gpusOf(node) ? 'no GPU' : undefined),
  obstacles: (pod, view, causes) => [...takenSlots(pod, view), ...causes],
};

/**
 * The slots that a job could take now. Each needs an idle GPU, where the node advertises its GPUs. A node that is
 * cordoned, unhealthy or past its `closes-at` has none.
 */
export function freeSlots(info: NodeInfo, view: View): number {
  const { cordoned, troubles, slots } = info.node;
  if (cordoned || troubles.length > 0 || isClosed(info.node, view.now)) return 0;
  const taken = slotsTaken(info, view);
  // A job that has only claimed its slot yet will use a GPU too.
  const gpus = devicesOf(info) > 0 ? idleGpus(info, view) - (taken - info.slots.size) : Infinity;
  return Math.max(0, Math.min(slots - taken, gpus));
}

/** The nodes of a pool share their mistakes, so each is told once. */
function badLabels({ cluster }: View): string[] {
  const all = [...cluster.nodes.values()].flatMap(({ name, problems }) =>
    problems.map((problem) => ({ name, problem })),
  );
  return [...groupBy(all, ({ problem }) => problem)].map(
    ([problem, nodes]) => `On ${count(nodes.length, 'node')} (${some(nodes.map(({ name }) => name))}), ${problem}.`,
  );
}

function nodesOf(view: View, gaps: Gaps): GpuNodeStatus[] {
  const { cluster } = view;
  if (gaps.has('Node')) {
    const byNode = new Map<string, Named[]>();
    for (const { uid, takesSlot, namespace, name } of cluster.pods.values()) {
      const node = takesSlot ? cluster.nodeOf(uid) : undefined;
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
  return [...view.nodeInfos(gpuNodes(cluster))].map((info) => ({
    name: info.name,
    slots: info.node.slots,
    freeSlots: gaps.has('Pod') ? null : freeSlots(info, view),
    gpus: devicesOf(info),
    idleGpus: gaps.has('Pod') ? null : idleGpus(info, view),
    holders: holdersOf(info, view),
  }));
}

function devicesOf({ node }: NodeInfo): number {
  return gpusOf(node)?.devices ?? 0;
}

/** The jobs that take the node's slots: those on it, those assumed there, and those that have only claimed it yet. */
function holdersOf(info: NodeInfo, { cluster }: View): Named[] {
  const claimed = cluster.claims.get(info.node.claimName)?.holders ?? [];
  return [
    ...info.slotHolders(),
    ...claimed.filter(({ uid }) => !info.pods.get(uid)?.takesSlot && !cluster.hasLeft(uid, info.name)),
  ].map(({ namespace, name }) => ({ namespace, name }));
}

/** Advertised devices that no pod asks for. A job that is one only by its label counts for one. */
function idleGpus(info: NodeInfo, { config }: View): number {
  const byLabel = info.slotHolders().filter(({ needs }) => countGpus(needs.requests, config) === 0);
  return Math.max(0, devicesOf(info) - countGpus(info.used, config) - byLabel.length);
}

function takenSlots(pod: Pod, view: View): Cause[] {
  if (!pod.ours || !pod.takesSlot || isCapped(pod, view) || oversizeIn(pod, view.cluster)) return [];
  const full = suitableNodes(pod, view).filter((info) => !hasFreeSlot(info, view, pod));
  const holders = full.flatMap((info) => holdersOf(info, view).map((holder) => `${keyOf(holder)} on ${info.name}`));
  const idle = full.filter(
    (info) =>
      idleGpus(info, view) > 0 && planQuickly([pod], view, { among: () => [info], except: 'gpu' }).kind === 'placement',
  );
  const causes: Cause[] = [];
  if (holders.length > 0) {
    causes.push(
      cause('slots-taken', `GPU slots are held by ${some(holders, 5)}`, 'wait for one to end, or add a GPU node'),
    );
  }
  if (idle[0]) {
    const nodes = idle.map(
      (info) => `${info.name} (${idleGpus(info, view)} of ${devicesOf(info)} idle, ${count(info.node.slots, 'slot')})`,
    );
    const fix = `let the node run more jobs: kubectl label node ${idle[0].name} ${PREFIX}gpu-slots=auto --overwrite`;
    causes.push(cause('idle-gpus', `The slot limit leaves GPUs idle that it could use, on ${some(nodes)}`, fix));
  }
  return causes;
}
