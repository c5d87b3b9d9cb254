// What `explain` can be asked about, as kubectl spells it.
import { UserError } from '../api/errors.js';
import { KINDS } from '../api/refs.js';
import { printable } from '../api/text.js';

/** Each with kubectl's short name for it. */
export const TARGETS = {
  Pod: 'po',
  Job: 'job',
  CronJob: 'cj',
  Deployment: 'deploy',
  StatefulSet: 'sts',
  ReplicaSet: 'rs',
  DaemonSet: 'ds',
} as const;

export type TargetKind = keyof typeof TARGETS;

/** It may have its API group, as in job.batch. */
export function kindNamed(word: string): TargetKind | undefined {
  const [name = '', ...rest] = word.toLowerCase().split('.');
  return (Object.keys(TARGETS) as TargetKind[]).find((kind) => {
    const [version, plural] = KINDS[kind];
    const inGroup = rest.length === 0 || rest.at(-1) === version.split('/')[0];
    return inGroup && [kind.toLowerCase(), plural, TARGETS[kind]].includes(name);
  });
}

/** `argument` is a pod's name, or KIND/NAME as `kubectl get -o name` prints it. */
export function parseTarget(argument: string): { kind: TargetKind; name: string } {
  const slash = argument.indexOf('/');
  const [kind, name] = [slash < 0 ? 'Pod' : kindNamed(argument.slice(0, slash)), argument.slice(slash + 1)];
  if (kind && /^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/.test(name)) return { kind, name };
  const kinds = Object.keys(TARGETS).join(', ').toLowerCase();
  throw new UserError(
    `expected the name of a pod, or KIND/NAME with one of ${kinds}, found "${printable(argument)}"; a namespace goes in -n`,
  );
}
