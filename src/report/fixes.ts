// The API server refuses most changes to a pod's spec and to a Job's template, so a fix says how to make one.
import type { Pod } from '../cache/pod.js';
import { MISFITS } from '../fit/misfits.js';
import type { Cause, Owner } from '../framework/report.js';

/** The causes whose fixes change a pod's spec or its template. */
const EDITS = [
  'other-scheduler',
  'misplaced-key',
  'too-large',
  'nodes',
  'queue',
  'gang-short',
  'gang-blocked',
  'partner',
];
const NO_EDITS: readonly string[] = [MISFITS.cordon.fix, MISFITS.volume.fix];

/** `owners` starts with the pod's controller. Without them, the pod says what its controller is. */
export function withWayToApply(causes: readonly Cause[], { controller }: Pod, owners: readonly Owner[]): Cause[] {
  const top = owners.at(-1);
  const way = top ? wayFor(top.kind, top.metadata.name) : wayFor(controller?.kind, controller?.name);
  return causes.map((each) => {
    if (each.fix === null || !EDITS.includes(each.code) || NO_EDITS.includes(each.fix)) return each;
    const how = each.code === 'partner' ? 'To change that pod, have it created again' : way;
    return { ...each, fix: `${each.fix}. ${how}` };
  });
}

function wayFor(kind: string | undefined, name = ''): string {
  switch (kind) {
    case undefined:
      return 'To change the pod, delete it and create it again';
    case 'Job':
      return `To change its pods, delete Job ${name} and create it again`;
    case 'Pod':
      return `To change the pod, edit its PodTemplate and create its client ${name} again`;
    case 'Deployment':
      return `To change its pods, edit the template of Deployment ${name}`;
    case 'CronJob':
      return `To change the pods of later runs, edit the template of CronJob ${name}`;
    default:
      return `To change its pods, edit the template of ${kind} ${name}, and delete those that wait`;
  }
}
