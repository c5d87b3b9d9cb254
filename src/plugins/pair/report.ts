import { HELD } from '../../api/keys.js';
import { keyOf } from '../../api/refs.js';
import { compareText, isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import type { PluginReport, View } from '../../framework/plugin.js';
import { cause, section } from '../../framework/report.js';
import { isOfJob } from '../../lifecycle/job-tracking.js';
import { suitableNodes } from '../../planner/filter.js';
import { formOf, isShared, matchOf, PARTNER_FAILED } from './keys.js';
import { jobOf, NEEDS_JOB, takesClients } from './shared.js';
import {
  byRole,
  clientsOf,
  isActive,
  isClient,
  isSharedServer,
  pairStateOf,
  partnerOf,
  type PAIR_STATES,
} from './state.js';

interface PairStatus {
  readonly namespace: string;
  readonly state: (typeof PAIR_STATES)[number];
  readonly client: string | null;
  readonly clientNode: string | null;
  readonly server: string | null;
  readonly serverNode: string | null;
}

/** The other fixes lead to the template, and from there to deleting the server, which would fail the pair. */
const STALE_COPY = cause(
  'rule',
  'It is a copy of its PodTemplate, and does not follow later changes',
  "after a change to the template, create the client's Job again; deleting the server fails the client",
);

export const pairReport: PluginReport = {
  status(view, scope) {
    const pods = [...byRole(view.cluster).entries()].flatMap(([, all]) => [...all]);
    return section<PairStatus>(
      {
        field: 'pairs',
        order: 30,
        title: 'Pairs',
        columns: {
          NAMESPACE: (pair) => pair.namespace,
          CLIENT: (pair) => pair.client,
          SERVER: (pair) => pair.server,
          STATE: (pair) => pair.state,
          'CLIENT-NODE': (pair) => pair.clientNode,
          'SERVER-NODE': (pair) => pair.serverNode,
        },
      },
      pods.sort((a, b) => compareText(keyOf(a), keyOf(b))).flatMap((pod) => statusOf(pod, view) ?? []),
      scope,
    );
  },
  explain(pod, view) {
    const { [PARTNER_FAILED]: failed, [HELD]: held } = pod.conditions;
    if (failed?.met && !isAlive(pod)) return [cause('ended', `${failed.message} (${failed.reason})`)];
    const job = isIdle(pod, view) && !isWaiting(pod) ? jobOf(pod, view) : undefined;
    if (job && !job.halt)
      return [cause('rule', `It is the shared server of Job ${job.name}, and waits for its next client`)];
    const partner = partnerOf(pod, view.cluster);
    if (!held?.met || !partner || !isWaiting(pod)) return [];
    return [
      cause('held', held.message, `see how it is doing: kubectl describe pod ${partner.name} -n ${pod.namespace}`),
    ];
  },
  obstacles(pod, view, causes) {
    const unsuited = (): boolean =>
      causes.some(({ code }) => code === 'too-large') || suitableNodes(pod, view).length === 0;
    return [...causes, ...(formOf(pod)?.kind === 'made' && unsuited() ? [STALE_COPY] : [])];
  },
  warnings: ({ pod }) => (isShared(pod) && isClient(pod) && !isOfJob(pod) ? [cause('bad-key', NEEDS_JOB)] : []),
  reads: (pod) => (formOf(pod)?.kind !== 'template' ? [] : isShared(pod) ? ['PodTemplate', 'Job'] : ['PodTemplate']),
  endings: ['PartnerFailed', 'ServerStopped'],
};

/** A live server that has no client at present. */
function isIdle(pod: Pod, { cluster }: View): boolean {
  if (!isAlive(pod) || isClient(pod)) return false;
  if (isSharedServer(pod)) return !clientsOf(pod, cluster).some(isActive);
  return formOf(pod)?.kind === 'labels' && !matchOf(pod);
}

/** A pair is listed under its client, and a server that has none by itself. */
function statusOf(pod: Pod, view: View): PairStatus | undefined {
  const { cluster } = view;
  const { namespace, name, nodeName = null } = pod;
  if (!isClient(pod)) {
    if (!isIdle(pod, view)) return undefined;
    const state = !isShared(pod) || (takesClients(pod, view) && !jobOf(pod, view)?.halt) ? 'waiting' : 'ending';
    return { namespace, state, client: null, clientNode: null, server: name, serverNode: nodeName };
  }
  const state = pairStateOf(pod, cluster);
  if (state === 'ended') return undefined;
  const serverNode = cluster.nodeOf(partnerOf(pod, cluster)?.uid ?? '') ?? null;
  const clientNode = nodeName ?? cluster.nodeOf(pod.uid) ?? null;
  return { namespace, state, client: name, clientNode, server: matchOf(pod)?.name ?? null, serverNode };
}
