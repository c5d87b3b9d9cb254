import { PEER_IP, PEER_NAME, PREFIX, SERVER_REFUSED } from '../../api/keys.js';
import { hasOtherGate, isWaiting, problemsOf, type Pod } from '../../cache/pod.js';
import { record } from '../../api/records.js';
import { osObstacle } from '../os/plugin.js';
import { wait, type Rule, type View, type Wait } from '../../framework/plugin.js';
import { fate } from './fate.js';
import { matching } from './matching.js';
import { servers, serverTemplate } from './server.js';
import { isClient, isSound, partnerOf } from './state.js';

function nameOf(partner: Pod): string {
  return `its ${isClient(partner) ? 'client' : 'server'} ${partner.name}`;
}

function whyAlone(pod: Pod, view: View): Wait {
  const { pair } = pod.intent;
  if (pod.records.match) return { ...wait(`waiting for its partner ${pod.records.match.name}`), brief: true };
  if (pair?.form === 'labels') {
    const role = pair.role === 'client' ? 'server' : 'client';
    return wait(`waiting for a partner: a pod labelled ${PREFIX}pair=${pair.name} and ${PREFIX}role=${role}`);
  }
  if (pair?.form !== 'template')
    return wait(`the label ${PREFIX}server-of is for servers that Berth creates; remove it`);
  const template = serverTemplate(pod, pair.template, view);
  if (typeof template === 'string') return wait(template);
  const refused = pod.conditions[SERVER_REFUSED];
  return refused?.met ? wait(refused.message) : { ...wait('waiting for Berth to create its server'), brief: true };
}

/** What no amount of room would cure. Users look at the client, so it has to tell them of its server's trouble. */
function obstacleOf(partner: Pod, { cluster }: View): string | undefined {
  const gate = hasOtherGate(partner) ? 'it has a scheduling gate' : undefined;
  return problemsOf(partner)[0] ?? gate ?? osObstacle(partner, cluster);
}

export const pairRule: Rule = {
  constrain(pod, view) {
    if (!pod.intent.pair && !pod.records.match) return undefined;
    const partner = partnerOf(pod, view.cluster);
    if (!partner) return whyAlone(pod, view);
    if (!isSound(partner) || !isSound(pod)) return wait(`${nameOf(partner)} has ended`);
    const obstacle = isWaiting(partner) ? obstacleOf(partner, view) : undefined;
    if (obstacle !== undefined) return wait(`${nameOf(partner)} cannot be placed: ${obstacle}`);
    const taken = view.seatOf(partner);
    return {
      kind: 'nodes',
      reason: `a Ready node apart from ${nameOf(partner)}`,
      allows: ({ node }) => node.name !== taken && node.notReadySince === undefined,
    };
  },

  company(pod, { cluster }) {
    const partner = pod.records.match && partnerOf(pod, cluster);
    return partner && isWaiting(partner)
      ? { pods: [partner], reason: `room for both this pod and ${nameOf(partner)}` }
      : undefined;
  },

  release(pod, { cluster }) {
    const { match } = pod.records;
    const server = match?.role === 'client' ? partnerOf(pod, cluster) : undefined;
    if (!match || !server) return undefined;
    if (!server.conditions.Ready?.met || server.ip === undefined)
      return wait(`waiting for its server ${server.name} to be Ready`);
    const noted = record('match', { ...match, node: server.nodeName });
    return { kind: 'bind', annotations: { ...noted, [PEER_NAME]: server.name, [PEER_IP]: server.ip } };
  },

  reconcilers: [servers, matching, fate],
};
