// What becomes of a matched pod, given the state of its partner. Each pod's fate is decided on its own.
import { formatDuration } from '../../api/duration.js';
import { PREFIX } from '../../api/keys.js';
import { WHOLE_SECOND_MS } from '../../api/timing.js';
import { isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, warn, type Action, type Plan } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { PEER_IP } from '../../lifecycle/workloads.js';
import { cameFirst, ownFault, partnerCause, partnerFault, serverRemoval, unsureUntil, type Fault } from './blame.js';
import { fail, keepFailing, START_TIMEOUT, startTimeoutOf, stop, type Cause } from './failure.js';
import {
  byPartner,
  formOf,
  isShared,
  matchOf,
  matchRecord,
  pairConfig,
  pairKeyOf,
  pairOf,
  PARTNER_FAILED,
  type Match,
} from './keys.js';
import { unmatch } from './matching.js';
import { lostAt, patientUntil } from './node-loss.js';
import { needsNextServer } from './shared.js';
import { answersTo, failsByItself, hasSucceeded, isFailedByBerth } from './state.js';
import { preventFalseSuccess } from './uncounted.js';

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
    if (!pod || !match) return NOTHING;
    // One watch carries both pods, and a match is written after both exist. So an absent partner is gone.
    const partner = view.cluster.pods.get(match.uid);
    const last = partner ?? view.cluster.pods.lastSeen(match.uid);
    if (!isAlive(pod)) return preventFalseSuccess(pod, match, last);
    const failed = pod.conditions[PARTNER_FAILED];
    if (failed?.met) return keepFailing(pod, failed.message, last, view);
    if (last?.unreadable) return NOTHING;
    if (last && !answersTo(last, pod)) return unanswered(pod, partner);
    // Berth deletes a pod that it cannot fail in another way. To the partner, that is still a failure.
    const present = isFailedByBerth(last) ? last : partner?.deletesAt === undefined ? partner : undefined;
    if (needsNextServer(pod, present, view)) return act(unmatch(pod));
    return match.role === 'client' ? clientFate(pod, match, present, view) : serverFate(pod, match, present, view);
  },
};

/** The partner does not name this pod back. Unless it still may, the match never came about. */
function unanswered(pod: Pod, partner: Pod | undefined): Plan {
  const mayAnswer = partner && isWaiting(partner) && !matchOf(partner) && pairKeyOf(partner) === pairKeyOf(pod);
  if (!isWaiting(pod) || mayAnswer) return NOTHING;
  if (formOf(pod)?.kind === 'made') return act({ kind: 'delete', target: pod });
  return act(unmatch(pod));
}

/** `server` is undefined if someone else has deleted it. */
function clientFate(client: Pod, match: Match, server: Pod | undefined, view: View): Plan {
  if (hasSucceeded(client)) return NOTHING;
  // A kubelet that evicts a server may show its exit with 0 first, and only then that the pod has failed.
  if (match.done) return failFor(server && partnerFault(server, match), client, match, view) ?? NOTHING;
  const { pods } = view.cluster;
  const fault = server
    ? partnerFault(server, match)
    : serverRemoval(pods.get(match.uid) ?? pods.lastSeen(match.uid), match, view);
  const failure = failFor(fault, client, match, view);
  if (failure || !server) return failure ?? NOTHING;
  if (hasSucceeded(server)) {
    if (client.nodeName === undefined)
      return act(...fail(client, partnerCause(match, 'Exited', 'exited before this pod started'), view));
    // Noted, because the finished server may be cleaned away while the client runs.
    return act({ kind: 'mark', target: client, annotations: matchRecord.write({ ...match, done: true }) });
  }
  const trouble = followNode(client, match, server, view);
  if (trouble.actions.length > 0 || client.nodeName !== undefined || server.nodeName === undefined) return trouble;
  const start = awaitStart(client, match, server, view);
  return start.recheckAt === undefined
    ? start
    : { ...start, recheckAt: Math.min(start.recheckAt, trouble.recheckAt ?? Infinity) };
}

function awaitStart(client: Pod, match: Match, server: Pod, view: View): Plan {
  const timeout = startTimeoutOf(client, view);
  const { PodScheduled, Ready } = server.conditions;
  // The clients of a shared server may take turns on few nodes, so only their wait for the server has a limit.
  if (isShared(server) && Ready?.met) return NOTHING;
  const waitingSince = isShared(server) ? Math.max(client.created, Ready?.since ?? 0) : 0;
  const deadline = Math.max(PodScheduled?.since ?? server.created, waitingSince) + WHOLE_SECOND_MS + timeout;
  const recheckAt = Math.max(deadline, patientUntil(view));
  if (view.now < recheckAt) return { actions: noteNode(client, match, server), recheckAt };
  const why = Ready?.met ? 'this pod got no node' : 'the server did not become Ready';
  const message = `Not started within ${formatDuration(timeout)} of its server ${server.name}: ${why}`;
  return act(...fail(client, { reason: START_TIMEOUT, message }, view));
}

/** For `serverRemoval`, should the server go during a long start. Once it is Ready, the client's Binding carries the note. */
function noteNode(client: Pod, match: Match, { nodeName: node, conditions }: Pod): Action[] {
  if (match.node === node || (conditions.Ready?.met && client.heldNode !== undefined)) return [];
  return [{ kind: 'mark', target: client, annotations: matchRecord.write({ ...match, node }) }];
}

/** `client` is undefined if someone else has deleted it. */
function serverFate(server: Pod, match: Match, client: Pod | undefined, view: View): Plan {
  if (!client || hasSucceeded(client)) return stopServer(server, match, client);
  if (hasSucceeded(server) && pairOf(server)?.windingDown) return NOTHING;
  const failure = failFor(partnerFault(client, match), server, match, view);
  if (failure) return failure;
  const trouble = followNode(server, match, client, view);
  if (trouble.actions.length > 0 || client.ip === undefined || client.ip === pairOf(server)?.peerIp) return trouble;
  return { ...trouble, actions: [{ kind: 'mark', target: server, annotations: { [PEER_IP]: client.ip } }] };
}

/** After its client has succeeded or been deleted. */
function stopServer(server: Pod, match: Match, client: Pod | undefined): Plan {
  const keep = client && pairOf(client)?.keepServer;
  if (pairOf(server)?.windingDown || (keep && server.deadlineSeconds === 1)) return NOTHING;
  // The Events go first: the garbage collector may win the deletion, and a failed action ends the plan.
  return act(
    inform(server, 'ServerStopped', `Its client ${match.name} ${client ? 'succeeded' : 'was deleted'}`),
    ...warnJobOf(server),
    keep ? stop(server) : { kind: 'delete', target: server },
  );
}

function warnJobOf(server: Pod): Action[] {
  const { controller, namespace } = server;
  if (controller?.kind !== 'Job') return [];
  const message =
    `Berth stops the server ${server.name} because its client has ended. Its Job ${controller.name} may count that as ` +
    `a failure, and then fails or makes another server. Put the server in a PodTemplate, and name that in the ` +
    `client's ${PREFIX}server-template`;
  const job = { kind: 'Job', namespace, name: controller.name, uid: controller.uid } as const;
  return [job, server].map((target) => warn(target, 'ServerOwnedByJob', message));
}

/** Fails the pod for its partner's fault or for its own, whichever came first. Undefined if there is neither. */
function failFor(theirs: Fault | undefined, pod: Pod, match: Match, view: View): Plan | undefined {
  const own = ownFault(pod, match);
  const recheckAt = theirs && !own ? unsureUntil(theirs, pod, view.now) : undefined;
  if (recheckAt !== undefined) return { actions: [], recheckAt };
  if (theirs && (!own || cameFirst(theirs, own))) return act(...fail(pod, theirs, view));
  if (!own) return undefined;
  return failsByItself(pod) ? NOTHING : act(...fail(pod, own, view));
}

/** Fails the pod if its partner has lost its node. */
function followNode(pod: Pod, match: Match, partner: Pod, view: View): Plan {
  const recheckAt = lostAt(partner, view);
  if (recheckAt === undefined || view.now < recheckAt) return { actions: [], recheckAt };
  const { nodeName = '' } = partner;
  const timeout = pairConfig(view.config).nodeLossTimeout;
  const lost = (what: string): Cause => ({ ...partnerCause(match, 'NodeLost', what), disrupted: true });
  if (view.cluster.nodes.get(nodeName))
    return act(
      ...fail(pod, lost(`is on node ${nodeName}, which has not been Ready for ${formatDuration(timeout)}`), view),
    );
  // Nodes come through a watch of their own, which may be behind.
  const actions = fail(pod, lost(`lost its node ${nodeName}`), view);
  return act({ kind: 'read', ref: { kind: 'Node', name: nodeName }, next: (found) => (found ? [] : actions) });
}
