// What becomes of a matched pod, given the state of its partner. Each pod's fate is decided on its own.
import { DISRUPTION } from '../../api/conditions.js';
import { formatDuration } from '../../api/duration.js';
import { isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, type Action, type Plan } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { PEER_IP } from '../../framework/workloads.js';
import { fail, finishFailing, startTimeoutOf, WHOLE_SECOND_MS, type Cause } from './failure.js';
import {
  byPartner,
  formOf,
  matchOf,
  matchRecord,
  pairConfig,
  pairKeyOf,
  pairOf,
  PARTNER_FAILED,
  type Match,
} from './keys.js';
import { unmatch } from './matching.js';

export const fate: Reconciler = {
  name: 'pair-fate',
  keys(change, cluster) {
    const pods =
      change.kind === 'pod' ? [change.pod] : change.kind === 'node' ? [...cluster.podsOn(change.node.name)] : [];
    return pods
      .flatMap((pod) => [...(matchOf(pod) ? [pod] : []), ...byPartner(cluster).get(pod.uid)])
      .map(({ uid }) => uid);
  },
  reconcile(uid, view) {
    const pod = view.cluster.pods.get(uid);
    const match = matchOf(pod);
    if (!pod || !match || !isAlive(pod)) return NOTHING;
    const failed = pod.conditions[PARTNER_FAILED];
    if (failed?.met) return pod.deadlineSeconds === 1 ? NOTHING : act(...finishFailing(pod, failed.message));
    // One watch carries both pods, and a match is written after both exist. So an absent partner is gone.
    const partner = view.cluster.pods.get(match.uid);
    const last = partner ?? view.cluster.pods.lastSeen(match.uid);
    if (last?.unreadable) return NOTHING;
    if (last && matchOf(last)?.uid !== uid) return unanswered(pod, partner);
    return match.role === 'client' ? clientFate(pod, match, partner, view) : serverFate(pod, match, partner, view);
  },
};

/** The partner does not name this pod back. Unless it still may, the match never came about. */
function unanswered(pod: Pod, partner: Pod | undefined): Plan {
  const mayAnswer = partner && isWaiting(partner) && !matchOf(partner) && pairKeyOf(partner) === pairKeyOf(pod);
  if (!isWaiting(pod) || mayAnswer) return NOTHING;
  if (formOf(pod)?.kind === 'made') return act({ kind: 'delete', target: pod });
  return act(unmatch(pod));
}

function clientFate(client: Pod, match: Match, server: Pod | undefined, view: View): Plan {
  const failing = (cause: Cause): Plan => act(...fail(client, cause, view));
  // A client that loses its server is likely to crash, so the loss is the cause to report.
  if (!match.done && (!server || server.deletesAt !== undefined)) return failing(removalOf(match, server, view));
  if (client.restarts > 0) return failing(ownRestart(match));
  if (match.done || !server) return NOTHING;
  if (server.phase === 'Succeeded' && server.restarts === 0) {
    if (client.nodeName === undefined) {
      return failing({ reason: 'ServerExited', message: `Its server ${server.name} exited before this pod started` });
    }
    // Noted, because the finished server may be cleaned away while the client runs.
    return act({ kind: 'mark', target: client, annotations: matchRecord.write({ ...match, done: true }) });
  }
  const trouble = followPartner(client, server, 'server', view);
  if (trouble.actions.length > 0 || client.nodeName !== undefined || server.nodeName === undefined) return trouble;
  const timeout = startTimeoutOf(client, view);
  const deadline = (server.conditions.PodScheduled?.since ?? server.created) + WHOLE_SECOND_MS + timeout;
  if (view.now < deadline) {
    return { actions: noteNode(client, match, server), recheckAt: Math.min(deadline, trouble.recheckAt ?? Infinity) };
  }
  const cause = server.conditions.Ready?.met ? 'this pod got no node' : 'the server did not become Ready';
  return failing({
    reason: 'StartTimeout',
    message: `Not started within ${formatDuration(timeout)} of its server ${server.name}: ${cause}`,
  });
}

/** For `removalOf`, should the server go during a long start. Once it is Ready, the client's Binding carries the note. */
function noteNode(client: Pod, match: Match, { nodeName: node, conditions }: Pod): Action[] {
  if (match.node === node || (conditions.Ready?.met && client.heldNode !== undefined)) return [];
  return [{ kind: 'mark', target: client, annotations: matchRecord.write({ ...match, node }) }];
}

function ownRestart({ name, role }: Match): Cause {
  const message = `A container restarted, which ends its pair with the ${role === 'client' ? 'server' : 'client'} ${name}`;
  return { reason: 'ContainerRestarted', message };
}

function removalOf(match: Match, server: Pod | undefined, { cluster }: View): Cause {
  const last = server ?? cluster.pods.lastSeen(match.uid);
  const node = cluster.nodes.get(match.node ?? '');
  // A server that went while Berth was not watching left no word. A drained or lost node is the best evidence.
  const disrupted = last
    ? last.conditions[DISRUPTION]?.met
    : match.node !== undefined && (!node || node.cordoned || node.notReadySince !== undefined);
  return disrupted
    ? { reason: 'ServerEvicted', message: `Its server ${match.name} was evicted`, disrupted }
    : { reason: 'ServerDeleted', message: `Its server ${match.name} was deleted` };
}

function serverFate(server: Pod, match: Match, client: Pod | undefined, view: View): Plan {
  if (!client || client.deletesAt !== undefined || (client.phase === 'Succeeded' && client.restarts === 0)) {
    const cause = client && client.deletesAt === undefined ? 'succeeded' : 'was deleted';
    // The Event goes first: the garbage collector may win the deletion, and a failed action ends the plan.
    return act(inform(server, 'ServerStopped', `Its client ${match.name} ${cause}`), {
      kind: 'delete',
      target: server,
    });
  }
  if (server.restarts > 0) return act(...fail(server, ownRestart(match), view));
  const trouble = followPartner(server, client, 'client', view);
  if (trouble.actions.length > 0 || client.ip === undefined || client.ip === pairOf(server)?.peerIp) return trouble;
  return { ...trouble, actions: [{ kind: 'mark', target: server, annotations: { [PEER_IP]: client.ip } }] };
}

/** Fails the pod if its partner has failed, restarted or lost its node. */
function followPartner(pod: Pod, partner: Pod, role: 'client' | 'server', view: View): Plan {
  const failing = (suffix: string, what: string, disrupted = partner.conditions[DISRUPTION]?.met): Plan => {
    const reason = (role === 'client' ? 'Client' : 'Server') + suffix;
    return act(...fail(pod, { reason, message: `Its ${role} ${partner.name} ${what}`, disrupted }, view));
  };
  if (partner.restarts > 0) return failing('Restarted', 'had a container restart');
  const ended = partner.conditions[PARTNER_FAILED];
  if (ended?.met) return failing('Failed', `was failed by Berth (${ended.reason})`);
  if (partner.phase === 'Failed') return failing('Failed', 'failed');
  if (partner.nodeName === undefined) return NOTHING;
  const node = view.cluster.nodes.get(partner.nodeName);
  if (!node) {
    // Nodes come through a watch of their own, which may be behind.
    const { actions } = failing('NodeLost', `lost its node ${partner.nodeName}`, true);
    return act({
      kind: 'read',
      ref: { kind: 'Node', name: partner.nodeName },
      next: (found) => (found ? [] : actions),
    });
  }
  if (node.notReadySince === undefined) return NOTHING;
  const timeout = pairConfig(view.config).nodeLossTimeout;
  if (view.now < node.notReadySince + timeout) return { actions: [], recheckAt: node.notReadySince + timeout };
  return failing('NodeLost', `is on node ${node.name}, which has not been Ready for ${formatDuration(timeout)}`, true);
}
