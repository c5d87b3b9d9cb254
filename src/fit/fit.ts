import type { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import type { Snapshot } from '../cache/snapshot.js';
import { affinityCheck, avoided, objector, type Counts } from './affinity.js';
import { MISFITS, type Misfit } from './misfits.js';
import { widened } from './namespaces.js';
import { nodeMisfit } from './node-fit.js';
import { spreadCheck } from './spread.js';
import { volumeCheck } from './volumes.js';

/** Why kube-scheduler's own filters would refuse the node, or undefined if they would not. */
export type FitCheck = (info: NodeInfo) => Misfit | undefined;

/**
 * A cheap check for a pod that has no node in the snapshot. The work that depends on other pods is done once, when the
 * first node gets that far.
 */
export function misfitOf(pod: Pod, snapshot: Snapshot, counts?: Counts): FitCheck {
  const volumes = volumeCheck(pod, snapshot);
  let [affinities, spread]: (FitCheck | undefined)[] = [];
  return (info) =>
    nodeMisfit(pod.needs, info) ??
    volumes(info) ??
    (affinities ??= affinitiesCheck(pod, snapshot, counts))(info) ??
    (spread ??= spreadCheck(pod, snapshot))(info);
}

/** The same before an eviction, where the pod has to fit however kube-scheduler reads its namespace selectors. */
export function sureMisfitOf(pod: Pod, snapshot: Snapshot, counts?: Counts): FitCheck {
  const [asWritten, wide] = [misfitOf(pod, snapshot, counts), widened(pod)];
  const asRead = wide && affinitiesCheck(wide, snapshot, counts);
  return (info) => asWritten(info) ?? asRead?.(info);
}

/** The part that must still hold when a wait on permit ends. Volumes are pinned by then, and spread is only ever momentary. */
export function lastingMisfit(pod: Pod, info: NodeInfo, snapshot: Snapshot): Misfit | undefined {
  return nodeMisfit(pod.needs, info) ?? affinitiesCheck(pod, snapshot)(info);
}

function affinitiesCheck(pod: Pod, snapshot: Snapshot, counts?: Counts): FitCheck {
  const attracted = affinityCheck(pod, snapshot, counts);
  const avoids = avoided(pod, snapshot, counts);
  const objecting = objector(pod, snapshot, counts);
  return ({ node }) => {
    if (!attracted(node)) return MISFITS.affinity;
    if (avoids(node)) return MISFITS.antiAffinity;
    return objecting(node) && MISFITS.objector;
  };
}
