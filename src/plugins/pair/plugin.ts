import { PREFIX } from '../../api/keys.js';
import { hasOtherGate, isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import { wait, type Plugin, type View, type Wait } from '../../framework/plugin.js';
import { isOfJob } from '../../lifecycle/job-tracking.js';
import { PEER_IP, PEER_NAME } from '../../lifecycle/workloads.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { fate } from './fate.js';
import { formOf, KEYS, matchOf, matchRecord, pairConfig, pairOf, SERVER_REFUSED, SHARE_SERVER } from './keys.js';
import { matching } from './matching.js';
import { pairMetrics } from './metrics.js';
import { pairReport } from './report.js';
import { servers, serverTemplate, sharedServers } from './server.js';
import { jobOf, NEEDS_JOB, sharedFate, sharingJobs } from './shared.js';
import { clientsOf, isClient, isSharedServer, isSound, partnerOf } from './state.js';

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
  if (isSharedServer(pod)) return { ...wait('waiting for a client of its Job', 'turn'), brief: true };
  if (form?.kind !== 'template')
    return wait(`the label ${PREFIX}server-of is for servers that Berth creates; remove it`);
  if (form.shared && !isOfJob(pod)) return wait(NEEDS_JOB);
  // Jobs come through a watch of their own, which may be behind.
  if (form.shared && !jobOf(pod, view))
    return { ...wait(`waiting to see ${SHARE_SERVER} in the pod template of its Job`), brief: true };
  const template = serverTemplate(pod, form.template, view);
  if (typeof template === 'string') return wait(template);
  const refused = pod.conditions[SERVER_REFUSED];
  return refused?.met ? wait(refused.message) : { ...wait('waiting for Berth to create its server'), brief: true };
}

function serverOf(pod: Pod, { cluster }: View): Pod | undefined {
  return isClient(pod) ? partnerOf(pod, cluster) : undefined;
}

/** A shared server starts with one client. The others follow when it has a node, unless a gang ties them to that client. */
function mustFollow(client: Pod, server: Pod, view: View): boolean {
  if (!isSharedServer(server) || view.nodeOf(server) !== undefined) return false;
  return !podGroupOf(client, view).members.some(({ uid }) => uid === server.uid);
}

/** A client and its server start whole and end whole. */
export const pairPlugin: Plugin = {
  name: 'pair',
  inputs: { keys: KEYS, config: pairConfig, podData: [pairOf], watches: [sharingJobs] },

  podGroup(pod, { cluster }) {
    const partner = partnerOf(pod, cluster);
    if (!partner || !isWaiting(partner) || partnerOf(partner, cluster)?.uid !== pod.uid) return undefined;
    return { pods: [partner], reason: `room for both this pod and ${nameOf(partner)}`, nameOf };
  },

  preFilter(pod, view) {
    if (!pairOf(pod)) return undefined;
    const partner = partnerOf(pod, view.cluster);
    if (!partner) return whyAlone(pod, view);
    if (!isSound(partner) || !isSound(pod)) return wait(`${nameOf(partner)} has ended`);
    if (isWaiting(partner) && hasOtherGate(partner))
      return wait(`${nameOf(partner)} cannot be placed: it has a scheduling gate`);
    if (mustFollow(pod, partner, view))
      return wait(`waiting for ${nameOf(partner)} to get a node, together with the Job's first client`, 'turn');
    const apart = isSharedServer(pod) ? clientsOf(pod, view.cluster) : [partner];
    return {
      kind: 'nodes',
      reason: `a Ready node apart from ${nameOf(partner)}`,
      allows: ({ node, pods }) => !apart.some(({ uid }) => pods.has(uid)) && node.notReadySince === undefined,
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

  eviction: {
    // Otherwise Berth would fail the partner, and its Job would count that.
    preemptedWith(victim, { cluster }) {
      const partners = isSharedServer(victim)
        ? clientsOf(victim, cluster).filter(({ nodeName }) => nodeName !== undefined)
        : [partnerOf(victim, cluster) ?? []].flat();
      const counted = partners.filter((partner) => isOfJob(partner) && isAlive(partner));
      return counted.length > 0 ? counted : undefined;
    },
    pinned: (pod) => pairOf(pod) && 'it is a member of a pair',
  },

  admission: { sharesFate: (pod) => pairOf(pod) !== undefined },
  reconcilers: [servers, sharedServers, matching, fate, sharedFate],
  metrics: pairMetrics,
  report: pairReport,
};
