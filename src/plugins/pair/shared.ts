// The life of a server that the clients of one Job share. It follows the Job, and no single client's end bears on it.
import { conditionsOf } from '../../api/conditions.js';
import type { RawWorkload } from '../../api/manifest.js';
import type { Identity } from '../../api/refs.js';
import { podIndex, watch } from '../../cache/extensions.js';
import { identify } from '../../cache/objects.js';
import { isAlive, isFinished, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, type Plan } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { ownFault, partnerFault, type Fault } from './blame.js';
import { fail, keepFailing, START_TIMEOUT, stop } from './failure.js';
import { isShared, matchOf, pairOf, PARTNER_FAILED, SERVER_OF, SHARE_SERVER } from './keys.js';
import { lostAt } from './node-loss.js';
import { clientsOf, failsByItself, hasSucceeded, isClient, isSharedServer, isSound } from './state.js';

export const NEEDS_JOB = `${SHARE_SERVER} works only in the pod template of a Job; move or remove it`;

/** A Job whose pod template has `share-server`. */
export interface SharingJob extends Identity {
  /** Why it makes no more clients, if so. */
  readonly halt: 'has succeeded' | 'has failed' | 'is suspended' | 'was deleted' | undefined;
}

export const sharingJobs = watch<SharingJob>({
  kind: 'Job',
  scope: 'namespaced',
  keyOf: ({ namespace, uid }) => `${namespace}/${uid}`,
  slim: (raw: RawWorkload) =>
    raw.spec.template.metadata?.annotations?.[SHARE_SERVER] === undefined
      ? undefined
      : { ...identify('Job', raw), halt: haltOf(raw) },
});

function haltOf({ metadata, spec, status }: RawWorkload): SharingJob['halt'] {
  const { Complete, SuccessCriteriaMet, Failed, FailureTarget } = conditionsOf(status?.conditions);
  if (Failed?.met || FailureTarget?.met) return 'has failed';
  if (Complete?.met || SuccessCriteriaMet?.met) return 'has succeeded';
  if (metadata.deletionTimestamp) return 'was deleted';
  return spec.suspend || spec.parallelism === 0 ? 'is suspended' : undefined;
}

/** The key in `sharingJobs` of the Job to which a shared server or its client belongs. */
export function jobKeyOf(pod: Pod): string | undefined {
  if (!isShared(pod)) return undefined;
  const uid = isClient(pod) ? pod.controller?.uid : pod.labels[SERVER_OF];
  return uid && `${pod.namespace}/${uid}`;
}

export function jobOf(pod: Pod, { cluster }: View): SharingJob | undefined {
  return sharingJobs(cluster).get(jobKeyOf(pod) ?? '');
}

/** A Job's servers, and its clients that have none yet. */
export const byJob = podIndex((pod) => (matchOf(pod) ? undefined : jobKeyOf(pod)));

export function takesClients(server: Pod, view: View): boolean {
  return isSound(server) && server.deadlineSeconds !== 1 && !isLost(server, view);
}

function isLost(server: Pod, view: View): boolean {
  return view.now >= (lostAt(server, view) ?? Infinity);
}

/**
 * A client that has not started loses nothing with its server, and takes the Job's next one. But it fails with a server
 * that crashed before serving anyone, so that the Job's `backoffLimit` ends the attempts. `server` is undefined if deleted.
 */
export function needsNextServer(client: Pod, server: Pod | undefined, view: View): boolean {
  if (!isShared(client) || client.nodeName !== undefined) return false;
  if (!server) return true;
  if (takesClients(server, view)) return false;
  return isSound(server) || clientsOf(server, view.cluster).some(({ nodeName }) => nodeName !== undefined);
}

export const sharedFate: Reconciler = {
  name: 'shared-server-fate',
  keys(change, cluster) {
    if (change.kind === 'pod') return isShared(change.pod) ? [matchOf(change.pod)?.uid ?? change.pod.uid] : [];
    const job = sharingJobs.changed(change);
    return job ? [...byJob(cluster).get(sharingJobs.keyOf(job))].filter(isSharedServer).map(({ uid }) => uid) : [];
  },
  reconcile(uid, view) {
    const server = view.cluster.pods.get(uid);
    if (!server || !isSharedServer(server) || !isAlive(server) || server.unreadable) return NOTHING;
    const failed = server.conditions[PARTNER_FAILED];
    if (failed?.met) return keepFailing(server, failed.message, undefined, view);
    if (failsByItself(server)) return NOTHING;
    const clients = clientsOf(server, view.cluster);
    const fault = ownFault(server, undefined) ?? startFault(server, clients);
    if (fault) return act(...fail(server, fault, view));
    // A client that is being deleted has its server for its grace period.
    const usedUntil = clients
      .filter((client) => !isFinished(client) && !hasSucceeded(client))
      .reduce((latest, { deletesAt = Infinity }) => Math.max(latest, deletesAt), 0);
    if (usedUntil <= view.now) return stopIfNeedless(server, clients, view);
    return { actions: [], recheckAt: usedUntil === Infinity ? undefined : usedUntil };
  },
};

/** A server that a client has waited for in vain fails too, so that the retries get a fresh one. */
function startFault(server: Pod, clients: readonly Pod[]): Fault | undefined {
  if (server.conditions.Ready?.met || clients.some((each) => isAlive(each) && each.nodeName !== undefined))
    return undefined;
  const late = clients.find(({ conditions }) => conditions[PARTNER_FAILED]?.reason === START_TIMEOUT);
  return late && partnerFault(late, { uid: late.uid, name: late.name, role: 'server' });
}

/** For a server that no client is using. It waits for the next, as long as its Job may make one. */
function stopIfNeedless(server: Pod, clients: readonly Pod[], view: View): Plan {
  if (pairOf(server)?.windingDown || server.deadlineSeconds === 1) return NOTHING;
  const job = jobOf(server, view);
  const halt = job ? job.halt : 'was deleted';
  if (halt === undefined && takesClients(server, view)) return NOTHING;
  const keep =
    server.nodeName !== undefined && (halt === 'has failed' || clients.some((client) => pairOf(client)?.keepServer));
  return act(
    inform(
      server,
      'ServerStopped',
      halt ? `Its Job ${job ? `${job.name} ` : ''}${halt}` : 'It can serve no more clients',
    ),
    keep ? stop(server) : { kind: 'delete', target: server },
  );
}
