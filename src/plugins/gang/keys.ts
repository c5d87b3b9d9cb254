// Which gang a pod declares, as far as the pod alone shows it.
import { z } from 'zod';
import { PREFIX, type Keys } from '../../api/keys.js';
import type { Metadata, Template } from '../../api/manifest.js';
import { RecordFormat } from '../../api/records.js';
import type { Kind } from '../../api/refs.js';
import { podData } from '../../cache/extensions.js';
import { matching } from '../../cache/key-reader.js';
import { deploymentOf } from '../../cache/pod.js';
import { originOf } from '../../lifecycle/operators.js';

export const NAME = 'gang';
export const GANG_SIZE = `${PREFIX}gang-size`;
export const GANG_LABEL = `${PREFIX}gang`;
export const LARGEST_GANG = 9999;
/** On the oldest running member of a gang that has lost another. Its time says since when. */
export const INCOMPLETE = `${PREFIX}gang-incomplete`;

export const KEYS: Keys = {
  /**
   * `auto`, or a number up to 9999: so many pods start all or none. With a number, the gang is the pods of one
   * controller or Deployment, or one group of a LeaderWorkerSet. A StatefulSet needs `podManagementPolicy: Parallel`.
   * Members need no GPU. Pods beyond the size wait for the gang to start, and then queue one by one.
   */
  'gang-size': { place: 'annotation' },
  /**
   * With a number in `gang-size`: the namespace's pods with one value form the gang. Use it for bare pods, or to join
   * several workloads.
   */
  gang: { place: 'label' },
  /** The pod's gang has lacked a member since this time. */
  'gang-incomplete': { place: 'condition' },
};

const NUMBER = /^[1-9]\d{0,3}$/;
const KUEUE = 'kueue.x-k8s.io/';

export interface Membership {
  /** The same for all pods of a gang. A workload that makes its pods in stages has several gangs under one key. */
  readonly key: string;
  readonly name: string;
  /** Undefined if the workload has the size. */
  readonly size?: number;
  /** Its members share only a name, so no one object says which of them exist. */
  readonly byName?: true;
  /** The custom resource that has the size, and the pod's role in it. */
  readonly workload?: { readonly kind: Kind; readonly name: string; readonly role: string };
  /** Why Berth cannot tell who belongs, with the fix. */
  readonly fault?: string;
}

/** For a pod, or for a template that has been given its namespace and its controller. */
export function declaredBy({ metadata = {}, spec }: Template): Membership | undefined {
  const { namespace = '', labels = {}, annotations = {} } = metadata;
  const [written, label] = [annotations[GANG_SIZE]?.trim(), labels[GANG_LABEL]?.trim()];
  const kueue = written === undefined ? kueueGroupOf(metadata) : undefined;
  if (written === undefined && !kueue) {
    const name = spec.schedulingGroup?.podGroupName;
    if (name === undefined) return undefined;
    return { key: `${namespace}/PodGroup/${name}`, name, workload: { kind: 'PodGroup', name, role: '' } };
  }
  const origin = originOf(labels);
  // All copies in a workload have the same templates, so no number or label could tell their gangs apart.
  if (origin && (origin.copy !== undefined || (written === 'auto' && label === undefined))) {
    const { kind, workload, role, copy, attempt = '' } = origin;
    const name = copy === undefined ? workload : `${workload}-${copy}`;
    return { key: `${namespace}/${kind}/${name}/${attempt}`, name, workload: { kind, name: workload, role } };
  }
  if (kueue) return { key: `${namespace}/kueue/${kueue.name}`, ...kueue, byName: true };
  const size = written === 'auto' ? undefined : Number(written);
  if (label === undefined) return size === 1 ? undefined : ofController(metadata, size);
  const fault = `${GANG_SIZE} is auto, which takes the members from the workload; remove the label ${GANG_LABEL}, or give a number`;
  return { key: `${namespace}/label/${label}`, name: label, ...(size ? { size, byName: true } : { fault }) };
}

function kueueGroupOf({ labels = {}, annotations = {} }: Metadata): { name: string; size: number } | undefined {
  const name = labels[`${KUEUE}pod-group-name`] ?? annotations[`${KUEUE}pod-group-name`];
  const count = annotations[`${KUEUE}pod-group-total-count`] ?? '';
  // Fast admission is for groups whose later pods are made only after the first runs.
  if (!name || !NUMBER.test(count) || annotations[`${KUEUE}pod-group-fast-admission`] === 'true') return undefined;
  return { name, size: Number(count) };
}

function ofController({ namespace = '', labels = {}, ownerReferences }: Metadata, size?: number): Membership {
  const controller = ownerReferences?.find((owner) => owner.controller);
  if (!controller) {
    const fault = `it has ${GANG_SIZE} and no controller; give the gang's pods one value of the label ${GANG_LABEL}`;
    return { key: `${namespace}/nobody`, name: '', fault: size ? fault : `${fault}, and a number as their size` };
  }
  // The revisions of a Deployment are one gang. Otherwise the few pods that a rollout adds would wait for more.
  const deployment = deploymentOf({ controller, labels });
  const key = `${namespace}/${deployment === undefined ? `owner/${controller.uid}` : `Deployment/${deployment}`}`;
  const name = deployment ?? controller.name;
  if (size !== undefined || controller.kind === 'Job') return { key, name, size };
  const kind = deployment === undefined ? controller.kind : 'Deployment';
  return { key, name, fault: `${GANG_SIZE} is auto, and Berth cannot tell the size of a ${kind}; give a number` };
}

export const membershipOf = podData('gang', ({ keys, raw, ours }) => {
  keys.require('gang', 'gang-size');
  keys.read('gang', matching(/./), 'a name');
  const expected = `a whole number from 1 to ${LARGEST_GANG}, or auto`;
  const size = keys.read('gang-size', (text) => (text === 'auto' || NUMBER.test(text) ? text : undefined), expected);
  return ours && (size !== undefined || !keys.has('gang-size')) ? declaredBy(raw) : undefined;
});

/** On a member whose gang takes its size from the workload: that size when the member was bound. */
export const startRecord = new RecordFormat('gang', z.object({ size: z.number() }));

export const startOf = podData('gang-start', ({ keys }) => keys.record(startRecord));
