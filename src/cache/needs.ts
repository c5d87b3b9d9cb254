import type {
  AffinityTerm,
  Container,
  Labels,
  NodeSelector,
  PodSpec,
  Port,
  PreferredNodeTerm,
  RawPod,
  SpreadConstraint,
  Toleration,
} from '../api/manifest.js';
import { addAmounts, parseAmounts, type Amounts } from '../api/quantity.js';
import { systemsOf } from './os.js';
import { isResizeInfeasible, resized } from './resize.js';

/** What a pod asks of a node. Pods of one template share one object, so identity stands for equality. */
export interface Needs {
  readonly requests: Amounts;
  readonly ports: readonly Port[];
  readonly systems: readonly string[];
  readonly contradiction?: string;
  readonly nodeSelector: Labels | undefined;
  readonly nodeAffinity: NodeSelector | undefined;
  readonly tolerations: readonly Toleration[];
  readonly affinity: readonly AffinityTerm[];
  readonly antiAffinity: readonly AffinityTerm[];
  /** Only the constraints that refuse a node. */
  readonly spread: readonly SpreadConstraint[];
  readonly preferredNodes: readonly PreferredNodeTerm[];
  /** The pod says how to rank nodes, so kube-scheduler must be left a choice. */
  readonly hasPreferences: boolean;
  /** The same for pods whose ResourceClaims ask for the same. Only kube-scheduler can tell whether a node serves them. */
  readonly devices?: string;
}

export function needsOf(spec: PodSpec, status?: RawPod['status']): Needs {
  const { nodeAffinity, podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const lasting = [...spec.containers, ...(spec.initContainers ?? []).filter(isSidecar)];
  const spread = spec.topologySpreadConstraints ?? [];
  return {
    requests: requestsOf(spec, status),
    ports: lasting.flatMap(({ ports }) => ports ?? []).filter(({ hostPort }) => !!hostPort),
    ...systemsOf(spec),
    nodeSelector: spec.nodeSelector,
    nodeAffinity: nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
    tolerations: spec.tolerations ?? [],
    affinity: podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [],
    antiAffinity: podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [],
    spread: spread.filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule'),
    preferredNodes: nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [],
    // kube-scheduler filters all of one of its own pod groups before it binds any, so Berth would learn its choices too late.
    hasPreferences:
      !spec.schedulingGroup &&
      !spec.workloadRef &&
      (spread.length > 0 ||
        [nodeAffinity, podAffinity, podAntiAffinity].some(
          (kind) => kind?.preferredDuringSchedulingIgnoredDuringExecution?.length,
        )),
  };
}

/** Needs up to this many characters long are ordinary. */
const ORDINARY_LENGTH = 1024;
/** About three terms of a node affinity. */
const LENGTH_PER_WEIGHT = 256;
const weights = new WeakMap<Needs, number>();

/** How many times more it costs to check a node against these needs than against ordinary ones, judged by their size. */
export function weightOf(needs: Needs): number {
  let weight = weights.get(needs);
  if (weight === undefined) {
    weight = 1 + Math.ceil(Math.max(0, JSON.stringify(needs).length - ORDINARY_LENGTH) / LENGTH_PER_WEIGHT);
    weights.set(needs, weight);
  }
  return weight;
}

function isSidecar(container: Container): boolean {
  return container.restartPolicy === 'Always';
}

/** The most the pod needs at any moment: an init container runs beside the sidecars that started before it. */
function requestsOf(spec: PodSpec, status: RawPod['status']): Amounts {
  const infeasible = isResizeInfeasible(status);
  const statuses = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  const written = ({ resources }: Container): Record<string, number> =>
    parseAmounts({ ...resources?.limits, ...resources?.requests });
  const own = (container: Container): Record<string, number> =>
    resized(
      written(container),
      statuses.find(({ name }) => name === container.name),
      infeasible,
    );
  const sidecars: Record<string, number> = {};
  const moments: Amounts[] = [];
  for (const container of spec.initContainers ?? []) {
    if (isSidecar(container)) addAmounts(sidecars, own(container));
    else moments.push(addAmounts(written(container), sidecars));
  }
  const total = spec.containers.reduce((sum, container) => addAmounts(sum, own(container)), sidecars);
  for (const moment of moments) {
    for (const [name, amount] of Object.entries(moment)) total[name] = Math.max(total[name] ?? 0, amount);
  }
  if (spec.resources?.requests)
    Object.assign(total, resized(parseAmounts(spec.resources.requests), status, infeasible));
  addAmounts(total, parseAmounts(spec.overhead));
  return Object.fromEntries(Object.entries(total).filter(([, amount]) => amount > 0));
}
