// Whom a new pod would have evicted: by Berth's own plugins, or else by kube-scheduler.
import { compareText, isAlive, type Pod } from '../cache/pod.js';
import { nodeMisfit } from '../fit/node-fit.js';
import type { View } from '../framework/plugin.js';
import { finish } from '../framework/work.js';
import { suitableNodes } from '../planner/filter.js';
import type { PodGroup } from '../planner/pod-group.js';
import { allowsPreemption } from '../queue/decision.js';
import { findingsOf } from '../report/sight.js';

/** Nobody, if no eviction would help.  */
export function victimsFor({ lead, unplaced }: PodGroup, view: View): readonly Pod[] {
  const finding = findingsOf('preemptions', view, new Map()).find(({ pod }) =>
    unplaced.some(({ uid }) => uid === pod.uid),
  );
  const [eviction] = (finding && finish(finding.remedy(view)).evictions) ?? [];
  return eviction ? [...eviction.victims, ...(eviction.later ?? [])] : schedulerVictims(lead, view);
}

/** kube-scheduler takes the node whose most important victim matters least, then the one with the fewest victims. */
function schedulerVictims(pod: Pod, view: View): readonly Pod[] {
  if (!pod.mayPreempt) return [];
  const candidates = suitableNodes(pod, view).flatMap(({ name, pods }) => {
    const lower = [...pods.values()].filter((other) => other.priority < pod.priority && isAlive(other));
    const victims = lower.length > 0 ? fewestOf(lower, pod, name, view) : [];
    return victims[0] ? { node: name, victims, top: victims[0] } : [];
  });
  candidates.sort(
    (a, b) => a.top.priority - b.top.priority || a.victims.length - b.victims.length || byImportance(b.top, a.top),
  );
  const chosen = candidates.find(({ node, victims }) =>
    finish(allowsPreemption(pod, { node, victims: victims.map(({ uid }) => uid), budgetViolations: 0 }, view)),
  );
  return chosen?.victims ?? [];
}

function byImportance(a: Pod, b: Pod): number {
  return (
    b.priority - a.priority || (a.startedAt ?? a.created) - (b.startedAt ?? b.created) || compareText(a.name, b.name)
  );
}

/** It takes all of them off the node, and then puts back each that leaves room, the most important first. */
function fewestOf(lower: Pod[], pod: Pod, node: string, base: View): Pod[] {
  const view = base.fork();
  const fits = (): boolean => [...view.nodeInfos([{ name: node }])].some((info) => !nodeMisfit(pod.needs, info));
  for (const other of lower) view.forget(other);
  if (!fits()) return [];
  return lower.sort(byImportance).filter((other) => {
    view.assume(other, node);
    if (fits()) return false;
    view.forget(other);
    return true;
  });
}
