import { PREFIX } from '../../api/keys.js';
import { hasOtherGate, isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import { wait, type Plugin, type View, type Wait } from '../../framework/plugin.js';
import { isOfJob } from '../../lifecycle/job-tracking.js';
import { PEER_IP, PEER_NAME } from '../../lifecycle/workloads.js';
import { fate } from './fate.js';
import { formOf, KEYS, matchOf, matchRecord, pairConfig, pairOf, SERVER_REFUSED } from './keys.js';
import { matching } from './matching.js';
import { pairMetrics } from './metrics.js';
import { pairReport } from './report.js';
import { servers, serverTemplate } from './server.js';
import { isClient, isSound, partnerOf } from './state.js';

function nameOf(partner: Pod): string {
  return `its ${isClient(partner) ? 'client' : 'server'} ${partner.name}`;
}

function whyAlone(pod: Pod, view: View): Wait {
  const [form, match] = [formOf(pod), matchOf(pod)];
  if (match) return { ...wait(`waiting for its partner ${match.name}`), brief: true };
  if (form?.kind === 'labels') {
    const role = form.role === 'client' ? 'server' : 'client';
    return wait(`waiting for a partner: a pod labelled ${PREFIX}pair=${form.name} and ${PREFIX}role=${role}`, 'pods');
  }
  if (form?.kind !== 'template')
    return wait(`the label ${PREFIX}server-of is for servers that Berth creates; remove it`);
  const template = serverTemplate(pod, form.template, view);
  if (typeof template === 'string') return wait(template);
  const refused = pod.conditions[SERVER_REFUSED];
  return refused?.met ? wait(refused.message) : { ...wait('waiting for Berth to create its server'), brief: true };
}

function serverOf(pod: Pod, { cluster }: View): Pod | undefined {
  return isClient(pod) ? partnerOf(pod, cluster) : undefined;
}

/** A client and its server start whole and end whole. */
export const pairPlugin: Plugin = {
  name: 'pair',
  keys: KEYS,
  config: pairConfig,
  podData: [pairOf],

  podGroup(pod, { cluster }) {
    const partner = partnerOf(pod, cluster);
    if (!partner || !isWaiting(partner)) return undefined;
    return { pods: [partner], reason: `room for both this pod and ${nameOf(partner)}`, nameOf };
  },

  preFilter(pod, view) {
    if (!pairOf(pod)) return undefined;
    const partner = partnerOf(pod, view.cluster);
    if (!partner) return whyAlone(pod, view);
    if (!isSound(partner) || !isSound(pod)) return wait(`${nameOf(partner)} has ended`);
    if (isWaiting(partner) && hasOtherGate(partner))
      return wait(`${nameOf(partner)} cannot be placed: it has a scheduling gate`);
    return {
      kind: 'nodes',
      reason: `a Ready node apart from ${nameOf(partner)}`,
      allows: ({ node, pods }) => !pods.has(partner.uid) && node.notReadySince === undefined,
    };
  },

  permit(pod, view) {
    const server = serverOf(pod, view);
    const ready = !server || (server.conditions.Ready?.met && server.ip !== undefined);
    return ready ? undefined : wait(`waiting for its server ${server.name} to be Ready`);
  },

  preBind(pod, view) {
    const [server, match] = [serverOf(pod, view), matchOf(pod)];
    if (!match || server?.ip === undefined) return undefined;
    return {
      ...matchRecord.write({ ...match, node: server.nodeName }),
      [PEER_NAME]: server.name,
      [PEER_IP]: server.ip,
    };
  },

  // Otherwise Berth would fail the partner, and its Job would count that.
  preemptedWith(victim, { cluster }) {
    const partner = partnerOf(victim, cluster);
    return partner && isOfJob(partner) && isAlive(partner) ? [partner] : undefined;
  },

  pinned: (pod) => pairOf(pod) && 'it is a member of a pair',

  admission: { sharesFate: (pod) => pairOf(pod) !== undefined },
  reconcilers: [servers, matching, fate],
  metrics: pairMetrics,
  report: pairReport,
};
