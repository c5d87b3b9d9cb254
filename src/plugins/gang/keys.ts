import type { Keys } from '../../api/keys.js';
import { podData } from '../../cache/extensions.js';
import { matching } from '../../cache/key-reader.js';

export const KEYS: Keys = {
  'gang-size': { place: 'annotation' },
  gang: { place: 'label' },
};

/** `key` is the same for all pods of a gang. */
export const membershipOf = podData('gang', ({ keys, raw: { metadata } }) => {
  keys.require('gang', 'gang-size');
  const size = Number(keys.read('gang-size', matching(/^[1-9]\d{0,3}$/), 'a whole number from 1 to 9999') ?? 0);
  const label = keys.read('gang', matching(/./), 'a name');
  if (size === 0 || (size === 1 && label === undefined)) return undefined;
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  const namespace = metadata.namespace ?? '';
  if (label !== undefined) return { key: `${namespace}/label/${label}`, name: label, size };
  return owner ? { key: `${namespace}/owner/${owner.uid}`, name: owner.name, size } : { key: undefined, size };
});
