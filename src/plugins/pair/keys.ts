// What a pod says about its pair, and what Berth has stored on it.
import { z } from 'zod';
import { formatDuration, parseDuration } from '../../api/duration.js';
import { parseBoolean, PREFIX, type Keys } from '../../api/keys.js';
import type { PodSpec } from '../../api/manifest.js';
import { RecordFormat, type RecordOf } from '../../api/records.js';
import { podData, podIndex } from '../../cache/extensions.js';
import { matching, type KeyReader } from '../../cache/key-reader.js';
import { isWaiting, type Pod } from '../../cache/pod.js';
import { duration } from '../../config/fields.js';
import { configSection } from '../../config/schema.js';
import { JOB_FINALIZER } from '../../lifecycle/job-tracking.js';
import { PEER_IP, PEER_KEYS } from '../../lifecycle/workloads.js';
import { progressOf } from './containers.js';

export const SERVER_OF = `${PREFIX}server-of`;
export const SHARE_SERVER = `${PREFIX}share-server`;
export const PARTNER_FAILED = `${PREFIX}PartnerFailed`;
export const SERVER_REFUSED = `${PREFIX}server-refused`;

export const KEYS: Keys = {
  ...PEER_KEYS,
  /** With `role`: the name under which a client and a server that you create are matched. */
  pair: { place: 'label' },
  /** With `pair`: `client` or `server`. */
  role: { place: 'label' },
  /** Berth writes it on a server that it made: the UID of the client, or of the Job if the server is shared. */
  'server-of': { place: 'label', made: true },
  /** The PodTemplate, in the pod's namespace, from which Berth makes this client's server. */
  'server-template': { place: 'annotation' },
  /** With `server-template`: `"true"` gives all the clients of one Job one server. */
  'share-server': { place: 'annotation', onlyFor: 'the clients of a Job' },
  /**
   * On a client: a duration such as `45m`, in place of `pair.startTimeout`. Allow for the pull, since a Windows image
   * can take a quarter of an hour.
   */
  'start-timeout': { place: 'annotation' },
  /**
   * On a client or server: the one container whose end or restart counts. Use it when a helper runs beside the work.
   * The client's Job still completes only when the helper exits.
   */
  'main-container': { place: 'annotation' },
  /**
   * On a client: `"true"` keeps the stopped server's pod, for its logs. That pod ends as `Failed`, and holds no room.
   */
  'keep-server': { place: 'annotation' },
  /** Berth failed the pod with its partner. A Job's `podFailurePolicy` can match it. */
  PartnerFailed: { place: 'condition' },
  /** The API server refuses to create this client's server. */
  'server-refused': { place: 'condition' },
};

export const pairConfig = configSection(
  'pair',
  { startTimeout: duration('20m', 1000), nodeLossTimeout: duration('60s') },
  ({ startTimeout, nodeLossTimeout }) => ({
    startTimeout: formatDuration(startTimeout),
    nodeLossTimeout: formatDuration(nodeLossTimeout),
  }),
);

/**
 * On both pods of a pair, but not on a shared server: the partner, and this pod's role. The client also notes its
 * server's node, and that the server exited 0. `disrupted` says that Berth failed this pod for no fault of the
 * workload's.
 */
export const matchRecord = new RecordFormat(
  'match',
  z.object({
    uid: z.string(),
    name: z.string(),
    role: z.enum(['client', 'server']),
    node: z.string().optional(),
    done: z.boolean().optional(),
    disrupted: z.boolean().optional(),
  }),
);

export type Match = RecordOf<typeof matchRecord>;
export type Role = Match['role'];

/** How the pod declares its pair: by a template for its server, as a server that Berth made, or by labels. */
export type Form =
  | { readonly kind: 'template'; readonly role: 'client'; readonly template: string; readonly shared: boolean }
  | { readonly kind: 'made'; readonly role: 'server'; readonly shared: boolean }
  | { readonly kind: 'labels'; readonly role: Role; readonly name: string };

const OBJECT_NAME = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;

export const pairOf = podData('pair', ({ keys, raw }) => {
  const form = readForm(keys);
  const startTimeout = keys.read('start-timeout', (text) => parseDuration(text) || undefined, 'a duration such as 30m');
  const match = keys.record(matchRecord);
  const keepServer = keys.read('keep-server', parseBoolean, '"true" or "false"');
  const main = readMainContainer(keys, raw.spec);
  const peerIp = raw.metadata.annotations?.[PEER_IP];
  const tracked = raw.metadata.finalizers?.includes(JOB_FINALIZER);
  return (form ?? match) && { form, startTimeout, keepServer, match, peerIp, tracked, ...progressOf(raw, main) };
});

export function formOf(pod: Pod): Form | undefined {
  return pairOf(pod)?.form;
}

export function matchOf(pod: Pod | undefined): Match | undefined {
  return pod && pairOf(pod)?.match;
}

/** It is a server that the clients of one Job share, or one of those clients. */
export function isShared(pod: Pod | undefined): boolean {
  const form = pod && formOf(pod);
  return form !== undefined && form.kind !== 'labels' && form.shared;
}

/** The name under which a labelled pod is matched. */
export function pairKeyOf(pod: Pod): string | undefined {
  const form = formOf(pod);
  return form?.kind === 'labels' ? `${pod.namespace}/${form.name}` : undefined;
}

export const byPairKey = podIndex((pod) => (isWaiting(pod) ? pairKeyOf(pod) : undefined));
/** Pods under the UID of the partner that their match names. */
export const byPartner = podIndex((pod) => matchOf(pod)?.uid);

function parseRole(text: string): Role | undefined {
  const role = text.toLowerCase();
  return role === 'client' || role === 'server' ? role : undefined;
}

function readMainContainer(keys: KeyReader, { containers }: PodSpec): string | undefined {
  if (!keys.has('main-container')) return undefined;
  if (!['server-template', 'server-of', 'pair', 'role'].some((key) => keys.has(key)))
    keys.fault('main-container', "belongs on a pair's client or server; move or remove it");
  const names = containers.map(({ name }) => name);
  const expected = `one of the pod's containers: ${names.slice(0, 10).join(', ')}`;
  return keys.read('main-container', (text) => names.find((name) => name === text), expected);
}

function readForm(keys: KeyReader): Form | undefined {
  const template = keys.read(
    'server-template',
    matching(OBJECT_NAME),
    "the name of a PodTemplate in the pod's namespace",
  );
  const name = keys.read('pair', matching(/./), 'a name');
  const role = keys.read('role', parseRole, 'client or server');
  const shared = keys.read('share-server', parseBoolean, '"true" or "false"') ?? false;
  if (keys.has('server-template')) {
    if (keys.has('pair') || role === 'server') {
      keys.fault('server-template', `cannot be combined with ${PREFIX}pair or the server role; keep one form`);
    }
    return template === undefined ? undefined : { kind: 'template', role: 'client', template, shared };
  }
  if (shared && !keys.has('server-of')) keys.require('share-server', 'server-template');
  keys.require('pair', 'role');
  keys.require('role', 'pair');
  for (const key of ['start-timeout', 'keep-server']) {
    if (keys.has(key) && (!keys.has('role') || role === 'server'))
      keys.fault(key, "belongs on a pair's client; move or remove it");
  }
  if (keys.has('server-of')) return { kind: 'made', role: 'server', shared };
  return name !== undefined && role ? { kind: 'labels', role, name } : undefined;
}
