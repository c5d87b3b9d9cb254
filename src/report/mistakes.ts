// Mistakes in a manifest. Finding them needs no more than the pod and its owners.
import { isSlipOf, PREFIX, specOf, withPrefixCorrected, type Keys } from '../api/keys.js';
import type { Metadata, RawPod } from '../api/manifest.js';
import { keysOf } from '../cache/extensions.js';
import { hasData, type Pod } from '../cache/pod.js';
import type { Config } from '../config/schema.js';
import type { View } from '../framework/plugin.js';
import { cause, type Cause, type Owner } from '../framework/report.js';

export type { Owner };

function allKeys(metadata: Metadata | undefined): string[] {
  return Object.keys({ ...metadata?.labels, ...metadata?.annotations });
}

function berthKeys(metadata: Metadata | undefined): string[] {
  return allKeys(metadata).filter((key) => key.startsWith(PREFIX));
}

/** `owners` starts with the pod's controller. */
export function mistakesOf(pod: Pod, raw: RawPod, owners: readonly Owner[], { config, plugins }: View): Cause[] {
  const keys = keysOf(plugins);
  return [
    ...otherScheduler(pod, raw, config),
    ...misplacedKeys(raw, owners, keys),
    ...mistypedPrefixes(raw, keys),
    ...pod.problems.map((problem) => cause('bad-key', problem)),
  ];
}

function otherScheduler(pod: Pod, { spec }: RawPod, { schedulerName }: Config): Cause[] {
  const { ours, inert, takesSlot } = pod;
  // It may use only keys that work under any scheduler.
  const needsNoBerth = hasData(pod) && inert.length === 0 && !takesSlot;
  if (ours || (needsNoBerth && !isSlipOf(spec.schedulerName ?? '', schedulerName))) return [];
  const effect = inert.length > 0 ? `, so ${inert.join(', ')} has no effect` : '';
  const message = `Its scheduler is "${spec.schedulerName ?? 'default-scheduler'}", not "${schedulerName}"${effect}`;
  return [cause('other-scheduler', message, `set "schedulerName: ${schedulerName}" in the pod's spec or pod template`)];
}

function mistypedPrefixes({ metadata }: RawPod, keys: Keys): Cause[] {
  return allKeys(metadata).flatMap((key) => {
    const meant = withPrefixCorrected(key, keys);
    return meant ? cause('bad-key', `${key} is not a key of Berth's, so it has no effect`, `write ${meant}`) : [];
  });
}

function misplacedKeys(pod: RawPod, owners: readonly Owner[], keys: Keys): Cause[] {
  const settled = new Set(
    [pod, ...owners.map(({ spec }) => spec?.template)].flatMap((each) => berthKeys(each?.metadata)),
  );
  // A Deployment's annotations are copied to its ReplicaSets, so the topmost owner that has a key is the one to edit.
  const holders = new Map(owners.flatMap((owner) => berthKeys(owner.metadata).map((key) => [key, owner] as const)));
  const fromCronJob = owners.some(({ kind }) => kind === 'CronJob');
  return [...holders].flatMap(([key, { kind = 'owner', metadata }]) => {
    if (settled.has(key)) return [];
    const name = key.slice(PREFIX.length);
    const field = specOf(name, keys)?.place === 'label' ? 'labels' : 'annotations';
    const path = `${fromCronJob ? "the CronJob's spec.jobTemplate." : ''}spec.template.metadata.${field}`;
    const message = `${key} is on the ${kind} ${metadata.name ?? ''} instead of its pod template, so it has no effect`;
    return cause('misplaced-key', message, `move it to ${path}`);
  });
}
