import { LRUCache } from 'lru-cache';
import { conditionsOf, timeOf, type Conditions } from '../api/conditions.js';
import { HELD, parseBoolean, PREFIX, type Keys } from '../api/keys.js';
import type { RawNode, RawPod, Volume } from '../api/manifest.js';
import { parseAmounts } from '../api/quantity.js';
import { heldRecord, wakeRecord } from '../api/records.js';
import { addedRecord } from '../api/review.js';
import type { Config } from '../config/schema.js';
import type { Cluster } from './cluster.js';
import {
  keysOf,
  type Amendments,
  type CacheExtension,
  type Data,
  type NodeSource,
  type PodSource,
} from './extensions.js';
import { gpusOf, gpusOfJob, isGpuJob } from './gpus.js';
import { KeyReader } from './key-reader.js';
import { needsOf } from './needs.js';
import { CORDON, type Node } from './node.js';
import { claimName } from './objects.js';
import { systemOfNode } from './os.js';
import { NO_DATA, type Pod } from './pod.js';
import { strayKeys } from './stray-keys.js';

const NONE: readonly never[] = [];
const NO_CONDITIONS: Conditions = {};
const SYSTEM_PRIORITY = 2_000_000_000;
const DEFAULT_GRACE_SECONDS = 30;
const NODE_FAULTS = ['DiskPressure', 'MemoryPressure', 'PIDPressure', 'NetworkUnavailable'];

const OPT_OUTS: readonly (readonly [key: string, optsOut: (value: string) => boolean])[] = [
  ['descheduler.alpha.kubernetes.io/prefer-no-eviction', () => true],
  ['karpenter.sh/do-not-disrupt', (value) => parseBoolean(value) !== false],
  ['karpenter.sh/do-not-evict', (value) => parseBoolean(value) !== false],
  [
    'cluster-autoscaler.kubernetes.io/safe-to-evict',
    (value) => value === 'on-completion' || parseBoolean(value) === false,
  ],
];

/** Turns API objects into the small ones that Berth keeps. Equal parts are shared between them. */
export class Slimmer {
  private readonly shared = new LRUCache<string, object>({
    max: 20_000,
    maxSize: 16_000_000,
    sizeCalculation: (_value, key) => key.length,
  });
  private readonly keys: Keys;
  private readonly podData: readonly Data<PodSource, Pod>[];
  private readonly nodeData: readonly Data<NodeSource, Node>[];

  private readonly amendments: readonly Amendments[];

  constructor(
    private readonly config: Config,
    plugins: readonly CacheExtension[],
  ) {
    this.keys = keysOf(plugins);
    this.podData = plugins.flatMap(({ inputs }) => inputs?.podData ?? []);
    this.nodeData = plugins.flatMap(({ inputs }) => inputs?.nodeData ?? []);

    this.amendments = plugins.flatMap(({ inputs }) => inputs?.amendments ?? []);
  }

  /** Has the cluster amend its pods and nodes from now on. */
  attachTo(cluster: Cluster): void {
    const { amendments, config } = this;
    if (cluster.pods.amend) return;
    cluster.pods.amend = (pod) => {
      const amended = amendments.reduce((last, each) => each.pod(last, cluster, config), pod);
      return amended === pod ? pod : { ...amended, needs: this.share(amended.needs), gpus: gpusOfJob(amended, config) };
    };
    cluster.nodes.amend = (node) => amendments.reduce((last, each) => each.node?.(last, cluster, config) ?? last, node);
    cluster.subscribe((change) => {
      for (const each of amendments) {
        const affected = each.affected(change, cluster);
        if (!affected) continue;
        for (const pod of [...(affected.pods ?? [])]) cluster.pods.refresh(pod);
        for (const node of [...(affected.nodes ?? [])]) cluster.nodes.refresh(node);
      }
    });
  }

  pod(raw: RawPod): Pod {
    const { metadata, spec, status = {} } = raw;
    const name = metadata.name ?? '';
    const ours = spec.schedulerName === this.config.schedulerName;
    const needs = this.share(needsOf(spec, status));
    const keys = new KeyReader(raw, ours, this.keys);
    const source = { raw, ours, needs, keys, config: this.config };
    const takesSlot = isGpuJob(source);
    const data = readData(this.podData, source);
    const noEvict = keys.read('no-evict', parseBoolean, '"true" or "false"');
    const [held, wake] = [keys.record(heldRecord), keys.record(wakeRecord)];
    const followed =
      data !== NO_DATA || (ours && (!spec.nodeName || status.conditions?.some(({ type }) => type === HELD)));
    const conditions = followed ? conditionsOf(status.conditions) : NO_CONDITIONS;
    const owner = metadata.ownerReferences?.find(({ controller }) => controller);
    const volumeClaims = (spec.volumes ?? NONE).flatMap((volume) =>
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
      ready: status.conditions?.some((each) => each.type === 'Ready' && each.status === 'True') ?? false,
      priority: spec.priority ?? 0,
      mayPreempt: spec.preemptionPolicy !== 'Never',
      gates: orNone(spec.schedulingGates?.map((gate) => gate.name)),
      needs,
      volumeClaims: orNone(volumeClaims),
      hasLocalData: spec.volumes?.some(isOnDisk) ?? false,
      resourceClaims: orNone(resourceClaimsOf(raw)),
      takesSlot,
      gpus: gpusOfJob({ takesSlot, needs }, this.config),
      data,
      problems: orNone(keys.problems),
      unreadable: keys.unreadable,
      inert: orNone(keys.inert),
      // The record counts only beside the condition, which users cannot write.
      heldNode: conditions[HELD]?.met && !spec.nodeName && !metadata.deletionTimestamp ? held?.node : undefined,
      wake,
      immunity: noEvict ? `it is marked ${PREFIX}no-evict` : immunityOf(raw, owner?.kind),
      evicted: status.conditions?.some(({ reason }) => reason === 'EvictionByEvictionAPI') ?? false,
      conditions,
      ip: followed ? status.podIP : undefined,
      restarts: (status.containerStatuses ?? NONE).reduce((sum, { restartCount = 0 }) => sum + restartCount, 0),
      deadlineSeconds: spec.activeDeadlineSeconds,
      stopSeconds: spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS,
      endless: (spec.restartPolicy ?? 'Always') === 'Always' && spec.activeDeadlineSeconds === undefined,
      boundAt: spec.nodeName ? boundAtOf(raw) : undefined,
      startedAt: timeOf(status.startTime) || undefined,
      ranMs: runTimeOf(raw),
    };
  }

  node(raw: RawNode): Node {
    const { metadata, spec = {}, status = {} } = raw;
    const labels = metadata.labels ?? {};
    const allocatable = this.share(parseAmounts(status.allocatable));
    const { Ready: ready, ...others } = conditionsOf(status.conditions);
    const unready = ready?.met ? NONE : [ready ? ready.reason || 'NotReady' : 'NoReadyCondition'];
    const taints = (spec.taints ?? NONE).map(({ key, value, effect }) => ({ key, value, effect }));
    const problems = strayKeys('node', metadata, this.keys);
    const node = {
      name: metadata.name ?? '',
      uid: metadata.uid ?? '',
      labels,
      taints: this.share(spec.unschedulable ? [CORDON, ...taints] : taints),
      cordoned: spec.unschedulable ?? false,
      allocatable,
      os: systemOfNode(raw),
      notReadySince: ready && !ready.met ? ready.since : undefined,
      troubles: orNone([...unready, ...NODE_FAULTS.filter((type) => others[type]?.met)]),
      recoveredAt: ready?.met && ready.since > timeOf(metadata.creationTimestamp) ? ready.since : undefined,
      slots: 0,
      claimName: claimName(metadata.name ?? ''),
      data: this.share(readData(this.nodeData, { raw, allocatable, config: this.config, problems })),
      problems: orNone(problems),
    };
    node.slots = gpusOf(node)?.slots ?? 0;
    return node;
  }

  private share<T extends object>(value: T): T {
    const key = JSON.stringify(value);
    const known = this.shared.get(key) as T | undefined;
    if (!known) this.shared.set(key, value);
    return known ?? value;
  }
}

function orNone<T>(items: readonly T[] | undefined): readonly T[] {
  return items?.length ? items : NONE;
}

/** An emptyDir with a medium is memory, as for /dev/shm, and any move loses a pod's memory. */
function isOnDisk({ emptyDir, hostPath, ephemeral }: Volume): boolean {
  return emptyDir ? !emptyDir.medium : !!(hostPath ?? ephemeral);
}

function readData<Source>(readers: readonly Data<Source, never>[], source: Source): Pod['data'] {
  let data = NO_DATA;
  for (const reader of readers) {
    const value = reader.read(source);
    if (value !== undefined) data = { ...data, [reader.key]: value };
  }
  return data;
}

/** A pod that was created with its node has no such condition. */
function boundAtOf({ metadata, status }: RawPod): number {
  const scheduled = status?.conditions?.find(({ type }) => type === 'PodScheduled');
  return timeOf(scheduled?.lastTransitionTime ?? metadata.creationTimestamp);
}

function runTimeOf({ status }: RawPod): number | undefined {
  if (!status?.startTime || (status.phase !== 'Succeeded' && status.phase !== 'Failed')) return undefined;
  const exits = (status.containerStatuses ?? NONE).map(({ state }) => timeOf(state?.terminated?.finishedAt));
  const ms = Math.max(...exits) - timeOf(status.startTime);
  return ms >= 0 ? ms : undefined;
}

function resourceClaimsOf({ spec, status }: RawPod): (string | undefined)[] | undefined {
  return spec.resourceClaims?.flatMap(({ name, resourceClaimName }) => {
    const made = status?.resourceClaimStatuses?.find((each) => each.name === name);
    // A status without a name means that no claim was needed.
    return resourceClaimName ?? (made ? (made.resourceClaimName ?? []) : [undefined]);
  });
}

function immunityOf({ metadata, spec }: RawPod, ownerKind: string | undefined): string | undefined {
  if (ownerKind === 'DaemonSet') return 'it belongs to a DaemonSet';
  if (ownerKind === 'Node' || metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined)
    return 'it is a static pod';
  if ((spec.priority ?? 0) >= SYSTEM_PRIORITY) return 'it is system-critical';
  for (const [key, optsOut] of OPT_OUTS) {
    const value = metadata.annotations?.[key];
    if (value === undefined || !optsOut(value)) continue;
    // The webhook's own marks are for node autoscalers alone.
    if (addedRecord.read(metadata.annotations)?.annotations?.[key] !== value) return `it is marked ${key}`;
  }
  return undefined;
}
