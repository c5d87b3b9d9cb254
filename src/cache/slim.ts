import { LRUCache } from 'lru-cache';
import { conditionsOf, timeOf, type Conditions } from '../api/conditions.js';
import { NO_INTENT, parseIntent } from './intent.js';
import { CONFIGURED, isKey, KEYS, parseBoolean, PEER_IP, PREEMPTOR, PREFIX } from '../api/keys.js';
import type { Labels, RawNode, RawPod } from '../api/manifest.js';
import { needsOf } from './needs.js';
import { CORDON, type Node } from './node.js';
import { OS_LABEL } from './os.js';
import type { Pod } from './pod.js';
import { deviceMatcher, parseAmounts, type Amounts } from '../api/quantity.js';
import { readPodRecords, type PodRecords } from '../api/records.js';

export interface SlimSettings {
  readonly schedulerName: string;
  readonly gpu: { readonly resources: readonly string[]; readonly defaultSlots: number | 'auto' };
}

const NONE: readonly never[] = [];
const NO_CONDITIONS: Conditions = {};
const SYSTEM_PRIORITY = 2_000_000_000;

const OPT_OUTS: readonly (readonly [key: string, optsOut: (value: string) => boolean])[] = [
  ['descheduler.alpha.kubernetes.io/prefer-no-eviction', () => true],
  ['karpenter.sh/do-not-disrupt', (value) => parseBoolean(value) !== false],
  ['karpenter.sh/do-not-evict', (value) => parseBoolean(value) !== false],
  ['cluster-autoscaler.kubernetes.io/safe-to-evict', (value) => parseBoolean(value) === false],
];

/** Turns API objects into the small ones that Berth keeps. Equal parts are shared between them. */
export class Slimmer {
  private readonly shared = new LRUCache<string, object>({
    max: 20_000,
    maxSize: 16_000_000,
    sizeCalculation: (_value, key) => key.length,
  });
  private readonly isGpuResource: (name: string) => boolean;

  constructor(private readonly settings: SlimSettings) {
    this.isGpuResource = deviceMatcher(settings.gpu.resources);
  }

  pod(raw: RawPod): Pod {
    const { metadata, spec, status = {} } = raw;
    const name = metadata.name ?? '';
    const ours = spec.schedulerName === this.settings.schedulerName;
    const needs = this.share(needsOf(spec));
    const intent = parseIntent(raw, ours);
    const owner = metadata.ownerReferences?.find(({ controller }) => controller);
    const records = recordsOf(raw, ours);
    const followed =
      intent !== NO_INTENT || records.match !== undefined || (ours && (!spec.nodeName || !!records.wake));
    const claims = (spec.volumes ?? NONE).flatMap((volume) =>
      volume.ephemeral ? `${name}-${volume.name}` : (volume.persistentVolumeClaim?.claimName ?? NONE),
    );
    return {
      kind: 'Pod',
      namespace: metadata.namespace ?? '',
      name,
      uid: metadata.uid ?? '',
      version: metadata.resourceVersion ?? '',
      created: timeOf(metadata.creationTimestamp),
      deletesAt: metadata.deletionTimestamp ? timeOf(metadata.deletionTimestamp) : undefined,
      graceMs: (metadata.deletionGracePeriodSeconds ?? 0) * 1000,
      labels: this.share(metadata.labels ?? {}),
      controller: owner && this.share({ kind: owner.kind, name: owner.name, uid: owner.uid }),
      ours,
      nodeName: spec.nodeName || undefined,
      nominatedNode: status.nominatedNodeName || undefined,
      phase: status.phase ?? 'Pending',
      priority: spec.priority ?? 0,
      mayPreempt: spec.preemptionPolicy !== 'Never',
      gates: spec.schedulingGates?.map((gate) => gate.name) ?? NONE,
      needs,
      volumeClaims: claims.length > 0 ? claims : NONE,
      gpuJob: owner?.kind !== 'DaemonSet' && (intent.gpuJob ?? this.countGpus(needs.requests) > 0),
      intent,
      records,
      immunity: intent.noEvict ? `it is marked ${PREFIX}no-evict` : immunityOf(raw, owner?.kind),
      conditions: followed ? conditionsOf(status.conditions) : NO_CONDITIONS,
      ip: followed ? status.podIP : undefined,
      peerIp: metadata.annotations?.[PEER_IP],
      restarts: (status.containerStatuses ?? NONE).reduce((sum, { restartCount = 0 }) => sum + restartCount, 0),
      deadlineSeconds: spec.activeDeadlineSeconds,
      awaitsConfiguration: spec.readinessGates?.some(({ conditionType }) => conditionType === CONFIGURED) ?? false,
    };
  }

  node({ metadata, spec = {}, status = {} }: RawNode): Node {
    const labels = metadata.labels ?? {};
    const allocatable = this.share(parseAmounts(status.allocatable));
    const ready = conditionsOf(status.conditions).Ready;
    const gpus = this.countGpus(allocatable);
    const { hasGpu = gpus > 0 || labels['nvidia.com/gpu.present'] === 'true', slots, problems } = readGpuLabels(labels);
    const wanted = slots ?? this.settings.gpu.defaultSlots;
    const taints = (spec.taints ?? NONE).map(({ key, value, effect }) => ({ key, value, effect }));
    return {
      name: metadata.name ?? '',
      uid: metadata.uid ?? '',
      labels,
      taints: this.share(spec.unschedulable ? [CORDON, ...taints] : taints),
      cordoned: spec.unschedulable ?? false,
      allocatable,
      os: labels[OS_LABEL] ?? 'linux',
      notReadySince: ready && !ready.met ? ready.since : undefined,
      hasGpu,
      gpus,
      slots: !hasGpu ? 0 : wanted === 'auto' ? Math.max(gpus, 1) : wanted,
      problems,
    };
  }

  private countGpus(amounts: Amounts): number {
    return Object.entries(amounts).reduce((sum, [name, amount]) => (this.isGpuResource(name) ? sum + amount : sum), 0);
  }

  private share<T extends object>(value: T): T {
    const key = JSON.stringify(value);
    const known = this.shared.get(key) as T | undefined;
    if (!known) this.shared.set(key, value);
    return known ?? value;
  }
}

/** A preemption moves a pod to the head of the queue, so its record counts only beside a condition, which users cannot write. */
function recordsOf({ metadata, status }: RawPod, ours: boolean): PodRecords {
  const records = readPodRecords(ours ? metadata.annotations : undefined);
  const forged = records.preempted && !status?.conditions?.some(({ type }) => type === PREEMPTOR);
  return forged ? { ...records, preempted: undefined } : records;
}

function immunityOf({ metadata, spec }: RawPod, ownerKind: string | undefined): string | undefined {
  if (ownerKind === 'DaemonSet') return 'it belongs to a DaemonSet';
  if (ownerKind === 'Node' || metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined)
    return 'it is a static pod';
  if ((spec.priority ?? 0) >= SYSTEM_PRIORITY) return 'it is system-critical';
  for (const [key, optsOut] of OPT_OUTS) {
    const value = metadata.annotations?.[key];
    if (value !== undefined && optsOut(value)) return `it is marked ${key}`;
  }
  return undefined;
}

function readGpuLabels(labels: Labels): { hasGpu?: boolean; slots?: number | 'auto'; problems: readonly string[] } {
  const found: { hasGpu?: boolean; slots?: number | 'auto' } = {};
  const problems: string[] = [];
  for (const [key, value] of Object.entries(labels)) {
    if (!key.startsWith(PREFIX)) continue;
    const name = key.slice(PREFIX.length);
    if (!isKey(name) || KEYS[name] !== 'node label') {
      problems.push(`the label ${key} means nothing on a node; use ${PREFIX}gpu-node or ${PREFIX}gpu-slots`);
    } else if (name === 'gpu-node') {
      found.hasGpu = parseBoolean(value);
      if (found.hasGpu === undefined) problems.push(`the label ${key} is "${value}"; set it to "true" or "false"`);
    } else if (value.toLowerCase() === 'auto') found.slots = 'auto';
    else if (/^\d+$/.test(value)) found.slots = Number(value);
    else problems.push(`the label ${key} is "${value}"; set it to a whole number or auto`);
  }
  return { ...found, problems: problems.length > 0 ? problems : NONE };
}
