// What an operator has granted a namespace, by its labels.
import { PREFIX, type Keys } from '../api/keys.js';
import { labelOf } from '../api/selectors.js';
import type { Cluster } from '../cache/cluster.js';
import type { Namespace } from '../cache/objects.js';
import type { View } from '../framework/plugin.js';
import { gpuConfig } from './config.js';

export const KEYS: Keys = {
  'gpu-weight': { place: 'namespace label' },
  'gpu-max': { place: 'namespace label' },
  'gpu-max-slots': { place: 'namespace label' },
};

export interface Terms {
  readonly weight: number;
  readonly cap: number | undefined;
  readonly gpuCap?: number | undefined;
  /** Each names a bad label and its fix. */
  readonly problems: readonly string[];
}

const DEFAULT: Terms = { weight: 1, cap: undefined, problems: [] };
const known = new WeakMap<Namespace, Terms>();

function read({ name, labels }: Namespace): Terms {
  const problems: string[] = [];
  const number = (key: string, pattern: RegExp, expected: string): number | undefined => {
    const text = labelOf(labels, PREFIX + key);
    if (text === undefined || pattern.test(text)) return text === undefined ? text : Number(text);
    problems.push(`the label ${PREFIX}${key} of namespace ${name} is "${text}"; set it to ${expected}`);
    return undefined;
  };
  const weight = number('gpu-weight', /^(?=.*[1-9])\d{1,6}(\.\d{1,6})?$/, 'a number above 0, such as 3 or 0.5') ?? 1;
  const gpuCap = number('gpu-max', /^\d{1,9}$/, 'a whole number');
  return { weight, gpuCap, cap: number('gpu-max-slots', /^\d{1,9}$/, 'a whole number'), problems };
}

export function termsOf(name: string, cluster: Cluster): Terms {
  const namespace = cluster.namespaces.get(name);
  if (!namespace) return DEFAULT;
  const terms = known.get(namespace) ?? read(namespace);
  known.set(namespace, terms);
  return terms;
}

export function isFair({ config }: View): boolean {
  return gpuConfig(config).order === 'fair';
}

/** The slots that the namespace holds for each unit of its weight, if it had so many more. */
export function shareOf(namespace: string, view: View, more = 0): number {
  return (view.slotsHeldBy(namespace) + more) / termsOf(namespace, view.cluster).weight;
}
