import { HELD } from '../../api/keys.js';
import { keyOf } from '../../api/refs.js';
import { compareText, isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import type { PluginReport, View } from '../../framework/plugin.js';
import { cause, section } from '../../framework/report.js';
import { suitableNodes } from '../../planner/filter.js';
import { formOf, matchOf, PARTNER_FAILED } from './keys.js';
import { byRole, isClient, pairStateOf, partnerOf, type PAIR_STATES } from './state.js';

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
  explain(pod, { cluster }) {
    const { [PARTNER_FAILED]: failed, [HELD]: held } = pod.conditions;
    if (failed?.met && !isAlive(pod)) return [cause('ended', `${failed.message} (${failed.reason})`)];
    const partner = partnerOf(pod, cluster);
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
  reads: (pod) => (formOf(pod)?.kind === 'template' ? ['PodTemplate'] : []),
  endings: ['PartnerFailed', 'ServerStopped'],
};

/** A pair is listed under its client, and a server that has none yet by itself. */
function statusOf(pod: Pod, { cluster }: View): PairStatus | undefined {
  const { namespace, name, nodeName = null } = pod;
  if (!isClient(pod)) {
    if (formOf(pod)?.kind !== 'labels' || matchOf(pod) || !isAlive(pod)) return undefined;
    return { namespace, state: 'waiting', client: null, clientNode: null, server: name, serverNode: nodeName };
  }
  const state = pairStateOf(pod, cluster);
  if (state === 'ended') return undefined;
  const serverNode = cluster.nodeOf(partnerOf(pod, cluster)?.uid ?? '') ?? null;
  const clientNode = nodeName ?? cluster.nodeOf(pod.uid) ?? null;
  return { namespace, state, client: name, clientNode, server: matchOf(pod)?.name ?? null, serverNode };
}
