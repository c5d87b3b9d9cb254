import { isAlive, type Pod } from '../../cache/pod.js';
import type { Plugin, View } from '../../framework/plugin.js';
import { gangAdvice } from './advice.js';
import { closeTogether } from './closeness.js';
import { gangConfig } from './config.js';
import { forFormingGangs } from './forming.js';
import { forNextGangs } from './freed.js';
import { gangOf } from './gangs.js';
import { gate } from './gate.js';
import { gangJobs } from './jobs.js';
import { KEYS, membershipOf, NAME, startOf, startRecord } from './keys.js';
import { inheritQueuePosition } from './order.js';
import { chargeOf, quotas, quotaTurns } from './quota.js';
import { findIncomplete, forIncompleteGangs, incompleteGangs, REASON } from './recovery.js';
import { gangMetrics, gangReport } from './report.js';
import { SERVICES } from './services.js';
import { roomWanted, whyWaiting } from './waits.js';
import { WORKLOADS } from './workloads.js';

/** The whole gang, unless it has pods beyond its size to spare. */
function preemptedWith(victim: Pod, { cluster }: View): readonly Pod[] | undefined {
  const gang = isAlive(victim) ? gangOf(victim, cluster) : undefined;
  return gang?.isSpare(victim) === false ? gang.bound : undefined;
}

/** The pods of a gang start all or none, as close together as there is room. */
export const gangPlugin: Plugin = {
  name: NAME,
  inputs: {
    keys: KEYS,
    config: gangConfig,
    podData: [membershipOf, startOf, chargeOf],
    watches: [gangJobs, quotas, ...WORKLOADS, ...SERVICES],
  },
  queueSort: inheritQueuePosition,

  podGroup(pod, view) {
    const gang = gangOf(pod, view.cluster);
    if (!gang?.isStarter(pod)) return undefined;
    return {
      pods: gang.starters,
      reason: roomWanted(gang, view),
      started: gang.bound.length > 0,
      arrange: (arrangement) => closeTogether(gang, arrangement),
    };
  },

  preFilter: whyWaiting,
  reservations: (view) => [...forIncompleteGangs(view), ...forFormingGangs(view), ...forNextGangs(view)],

  preBind(pod, { cluster }) {
    const gang = membershipOf(pod)?.size === undefined ? gangOf(pod, cluster) : undefined;
    return gang && startRecord.write({ size: gang.size });
  },

  reconcilers: [incompleteGangs, quotaTurns, gangAdvice],
  eviction: {
    finder: { kind: 'violations', reasons: [REASON], find: findIncomplete },
    preemptedWith,
    pinned: (pod) => membershipOf(pod) && 'it is a member of a gang',
  },
  admission: { mutations: [gate] },

  metrics: gangMetrics,
  report: gangReport,
};
