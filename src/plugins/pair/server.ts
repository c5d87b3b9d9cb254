// The server that Berth makes for a client with `server-template`, or for all the clients of a Job.
import { condition } from '../../api/conditions.js';
import { formatDuration } from '../../api/duration.js';
import { PREFIX } from '../../api/keys.js';
import type { Manifest, Metadata, Template } from '../../api/manifest.js';
import { derivedName } from '../../api/names.js';
import { keyOf } from '../../api/refs.js';
import { CREATE_RETRY_MS, PAIR, WHOLE_SECOND_MS } from '../../api/timing.js';
import { keysOf, podIndex } from '../../cache/extensions.js';
import { identify } from '../../cache/objects.js';
import { byAge, hasOtherGate, isWaiting, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, warn, type Action, type Plan } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { explainRefusal, findTemplate, ownedBy, PEER_NAME, podFrom, previewOf } from '../../lifecycle/workloads.js';
import { fail, startTimeoutOf } from './failure.js';
import { byPartner, formOf, isShared, matchOf, matchRecord, SERVER_OF, SERVER_REFUSED, SHARE_SERVER } from './keys.js';
import { matchTo } from './matching.js';
import { byJob, jobKeyOf, sharingJobs, takesClients } from './shared.js';
import { isClient } from './state.js';

/** The template, or why it cannot be used. */
export function serverTemplate(client: Pod, name: string, view: View): Template | string {
  const template = findTemplate(client.namespace, name, view.cluster);
  if (typeof template === 'string') return template;
  const fault = faultOf(template, view);
  return fault === undefined ? template : `the PodTemplate ${name} cannot be a server: ${fault}`;
}

const asServers = new WeakMap<Template, Template>();

/** With the label that makes it a member, without which a member's keys would be faults. */
function asServer(template: Template): Template {
  const metadata = { ...template.metadata, labels: { ...template.metadata?.labels, [SERVER_OF]: '' } };
  const labelled = asServers.get(template) ?? { ...template, metadata };
  asServers.set(template, labelled);
  return labelled;
}

function faultOf(template: Template, view: View): string | undefined {
  const server = previewOf(asServer(template), view);
  if (formOf(previewOf(template, view)))
    return `it is a pair's member itself; remove ${PREFIX}server-template, ${PREFIX}pair and ${PREFIX}role from it`;
  for (const [key, { onlyFor }] of Object.entries(keysOf(view.plugins))) {
    if (onlyFor && template.metadata?.annotations?.[PREFIX + key] !== undefined)
      return `${PREFIX}${key} is for ${onlyFor}; remove it`;
  }
  return server.nodeName ? 'it sets nodeName; use a node selector' : (server.problems[0] ?? server.needs.contradiction);
}

/** The template of a client that has no server yet. */
function templateWantedBy(pod: Pod): string | undefined {
  const form = formOf(pod);
  return form?.kind === 'template' && !matchOf(pod) && isWaiting(pod) ? form.template : undefined;
}

const byTemplate = podIndex((pod) => {
  const name = templateWantedBy(pod);
  return name && `${pod.namespace}/${name}`;
});

/** The same, unless something else holds the client back. */
function templateFor(client: Pod): string | undefined {
  return client.problems.length > 0 || hasOtherGate(client) ? undefined : templateWantedBy(client);
}

export const servers: Reconciler = {
  name: 'servers',
  keys(change, cluster) {
    if (change.kind === 'template') return [...byTemplate(cluster).get(keyOf(change.template))].map(({ uid }) => uid);
    if (change.kind !== 'pod') return [];
    const client = change.pod.labels[SERVER_OF];
    return client !== undefined ? [client] : templateWantedBy(change.pod) ? [change.pod.uid] : [];
  },
  reconcile(uid, view) {
    const client = view.cluster.pods.get(uid);
    if (!client || isShared(client) || templateFor(client) === undefined) return NOTHING;
    const name = derivedName(client.name, 'server', uid);
    const made = [...byPartner(view.cluster).get(uid)].find(
      (pod) => pod.namespace === client.namespace && pod.name === name,
    );
    if (made) return act(adopt(client, made, view));
    const annotations = { ...matchRecord.write({ uid, name: client.name, role: 'server' }), [PEER_NAME]: client.name };
    return create(
      [client],
      { name, labels: { [SERVER_OF]: uid }, annotations, ownerReferences: ownedBy(client) },
      view,
    );
  },
};

/** Gives the clients of a Job the server that it has, or else a new one. */
export const sharedServers: Reconciler = {
  name: 'shared-servers',
  keys(change, cluster) {
    const pods =
      change.kind === 'template'
        ? [...byTemplate(cluster).get(keyOf(change.template))]
        : change.kind === 'pod'
          ? [change.pod]
          : [];
    const job = sharingJobs.changed(change);
    return job ? [sharingJobs.keyOf(job)] : pods.flatMap((pod) => jobKeyOf(pod) ?? []);
  },
  reconcile(key, view) {
    const job = sharingJobs(view.cluster).get(key);
    const members = [...byJob(view.cluster).get(key)];
    const [first, ...others] = members.filter((pod) => templateFor(pod) !== undefined).sort(byAge);
    if (!job || !first) return NOTHING;
    const made = members.filter((pod) => !isClient(pod));
    const current = made.find((server) => takesClients(server, view));
    if (current) return act(...[first, ...others].map((client) => adopt(client, current, view)));

    const uids = made.map(({ uid }) => uid).sort();
    // The Job controller disowns a pod that it controls and does not select, and a drain refuses a pod that has no
    // controller. So the first client is the controller, and the Job a second owner, by which the server outlasts it.
    const ownerReferences = [...ownedBy(first), ...ownedBy(job).map((owner) => ({ ...owner, controller: false }))];
    const { actions, recheckAt } = create(
      [first, ...others],
      {
        name: derivedName(job.name, 'server', [job.uid, ...uids].join()),
        labels: { [SERVER_OF]: job.uid },
        annotations: { [SHARE_SERVER]: 'true' },
        ownerReferences,
      },
      view,
    );
    if (actions.length === 0) return NOTHING;
    // The cache may not yet show a server that was created a moment ago.
    const next = (all: readonly Manifest[]): readonly Action[] =>
      all.every(({ metadata }) => uids.includes(metadata.uid ?? '')) ? actions : [];
    const ref = { kind: 'Pod', namespace: job.namespace } as const;
    return { actions: [{ kind: 'list', ref, labelSelector: `${SERVER_OF}=${job.uid}`, next }], recheckAt };
  },
};

function adopt(client: Pod, server: { uid: string; name: string }, { now }: View): Action {
  const conditions = client.conditions[SERVER_REFUSED]
    ? [condition(SERVER_REFUSED, false, 'Created', '', now)]
    : undefined;
  return { ...matchTo(client, 'client', server), conditions };
}

/** `own` is what the server has besides its template. */
function create(clients: readonly [Pod, ...Pod[]], own: Metadata, view: View): Plan {
  const [first] = clients;
  const template = serverTemplate(first, templateFor(first) ?? '', view);
  if (typeof template === 'string') return NOTHING;
  const { metadata, spec } = podFrom(template, own.labels ?? {}, own.annotations ?? {}, view.config);
  const creation: Action = {
    kind: 'create',
    ref: { kind: 'Pod', namespace: first.namespace },
    manifest: { metadata: { ...own, ...metadata }, spec },
    created: (server) => [
      inform(first, 'ServerCreated', `Created the server ${own.name ?? ''}`),
      ...clients.map((client) => adopt(client, identify('Pod', server), view)),
    ],
    refused: (message) => clients.flatMap((client) => refusal(client, message, view)),
  };
  return { actions: [creation], recheckAt: retryAt(first, view) };
}

/** A full quota can hold back thousands of clients, so each asks less often the longer it has been refused. */
function retryAt(client: Pod, view: View): number {
  const known = client.conditions[SERVER_REFUSED];
  if (!known?.met) return view.now + CREATE_RETRY_MS;
  const pause = Math.min(Math.max(CREATE_RETRY_MS, (view.now - known.since) / 10), PAIR.longestRetryMs);
  const deadline = known.since + WHOLE_SECOND_MS + startTimeoutOf(client, view);
  return deadline > view.now ? Math.min(view.now + pause, deadline) : view.now + pause;
}

function refusal(client: Pod, words: string, view: View): readonly Action[] {
  const hint = words.includes('exceeded quota')
    ? '. Waiting clients count against the quota too: raise it, or run fewer at once'
    : '';
  const message = `its server was refused: ${explainRefusal(words, client.namespace)}${hint}`;
  const known = client.conditions[SERVER_REFUSED];
  const since = known?.met ? known.since : view.now;
  const timeout = startTimeoutOf(client, view);
  if (view.now >= since + WHOLE_SECOND_MS + timeout) {
    return fail(client, { reason: 'ServerRefused', message: `For ${formatDuration(timeout)}, ${message}` }, view);
  }
  if (known?.met && known.message === message) return [];
  const conditions = [condition(SERVER_REFUSED, true, 'Refused', message, since)];
  return [warn(client, 'ServerRefused', message), { kind: 'mark', target: client, conditions }];
}
