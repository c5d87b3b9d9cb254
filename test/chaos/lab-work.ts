// A lab with a node for each of its stories: a guarantee that is taken back, a notebook's turn, and a node that closes.
import type { Labels } from '../../src/api/manifest.js';
import type { KubeObject } from '../../src/sandbox/client.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';
import { berth, deployment, job, pod, type PodOptions } from '../support/manifests.js';
import { NO_RETRY } from './shared-work.js';

export const RECLAIM_AFTER = 2;
export const MAX_RUNTIME = 3;
export const GUEST = { guarantee: 2, max: 6 };
export const CLOSING_NODE = 'lab-3';
const BRIEF_JOBS = 6;

const taints = [{ key: 'lab', effect: 'NoSchedule' }];
export const LAB_NODES: readonly NodeOptions[] = [
  ...['lab-1', 'lab-2'].map((name) => ({ name, gpus: 8, taints, labels: berth({ 'gpu-slots': 'auto' }) })),
  { name: CLOSING_NODE, gpus: 8, taints, annotations: berth({ 'closes-at': '2100-01-01T00:00:00Z' }) },
];

/** The guarantees add up to one node, so they have not shrunk while a node of the lab can be used. */
export const LAB_TEAMS = {
  owner: berth({ 'gpu-guarantee': `${8 - GUEST.guarantee}` }),
  guest: berth({ 'gpu-guarantee': `${GUEST.guarantee}`, 'gpu-max': `${GUEST.max}` }),
  students: berth({ 'max-runtime': `${MAX_RUNTIME}s` }),
  visitors: {},
  /** Its one pod waits throughout, so its usage is known exactly. */
  patient: {},
} satisfies Record<string, Labels>;
export const EXPEDITE = berth({ expedite: 'job/rush' });

/** The namespace of each team. */
export type Teams = Readonly<Record<keyof typeof LAB_TEAMS, string>>;

/** These never end, so whoever waits for their room gets it only if Berth evicts them. */
export const ENDLESS = ['borrower', 'notebook'];
export const CLAIMANTS = ['owned', 'turn'];

function onNode(on: string, gpus: number, options: PodOptions = {}): PodOptions {
  const spec = { tolerations: [{ key: 'lab', operator: 'Exists' }], ...options.spec };
  return { on, gpus, ...options, labels: { lab: 'true', ...options.labels }, spec };
}

function inNamespace(namespace: string, manifest: KubeObject): KubeObject {
  return { ...manifest, metadata: { ...manifest.metadata, namespace } };
}

/** These come before the faults, so that there is room to take back. The guests ask for more than their maximum. */
export function labHolders({ guest, students, patient }: Teams): KubeObject[] {
  return [
    inNamespace(guest, job('borrower', onNode('lab-1', 2, { stopAfter: 1 }), { ...NO_RETRY, parallelism: 4 })),
    inNamespace(students, deployment('notebook', onNode('lab-2', 8))),
    inNamespace(patient, pod('unbounded', onNode(CLOSING_NODE, 1, { labels: { hopeless: 'true' } }))),
  ];
}

export function labClaimants({ owner, students }: Teams): KubeObject[] {
  return [
    inNamespace(owner, job('owned', onNode('lab-1', 8 - GUEST.guarantee, { seconds: 0.5 }), NO_RETRY)),
    inNamespace(students, job('turn', onNode('lab-2', 8, { seconds: 0.5 }), NO_RETRY)),
  ];
}

/** A line for the closing node's one slot, with deadlines on the Jobs. The last to come is expedited. */
export function labLine({ visitors }: Teams): KubeObject[] {
  const deadline = { activeDeadlineSeconds: 900 };
  const brief = onNode(CLOSING_NODE, 1, { seconds: 0.4, labels: { brief: 'true' } });
  return [
    ...Array.from({ length: BRIEF_JOBS }, (_, index) => job(`brief-${index}`, brief, { ...NO_RETRY, ...deadline })),
    job('rush', onNode(CLOSING_NODE, 1, { seconds: 0.2, spec: deadline }), NO_RETRY),
  ].map((manifest) => inNamespace(visitors, manifest));
}
