import type { RawWorkload } from '../../api/manifest.js';
import { advice, cause, type Draft, type Warning } from '../../framework/report.js';
import { ephemeralFault } from './copy.js';
import { runOnceOf } from './keys.js';
import { NEEDS_WORKLOAD, strategyFault } from './run-once.js';

export function taskWarnings(draft: Draft): Warning[] {
  const task = runOnceOf(draft.pod);
  if (!task) return [];
  const fault = task.source.kind === 'command' ? ephemeralFault(draft.raw, task) : undefined;
  return [
    ...ownerWarnings(draft),
    ...(fault === undefined ? [] : [cause('task', `Its run-once task cannot run: ${fault}`)]),
  ];
}

function ownerWarnings({ pod, owners }: Draft): Warning[] {
  const top = owners.at(-1);
  if (top?.kind === 'Deployment') {
    const fault = strategyFault(top as RawWorkload);
    return fault === undefined ? [] : [advice('task', fault)];
  }
  if (pod.controller?.kind === 'StatefulSet') return [];
  // A pod alone does not show whether its ReplicaSet has a Deployment.
  return !top && pod.controller?.kind === 'ReplicaSet' ? [] : [cause('bad-key', NEEDS_WORKLOAD)];
}
