import { z } from 'zod';
import type { Keys } from '../../api/keys.js';
import { RecordFormat } from '../../api/records.js';
import { podData, podIndex } from '../../cache/extensions.js';
import { matching } from '../../cache/key-reader.js';
import { isFinished, type Pod } from '../../cache/pod.js';

export const KEYS: Keys = {
  /** The pods of a namespace that have one value share a node. */
  colocate: { place: 'label' },
  /**
   * With `colocate`: while no member has a node, the group waits for this many pods. If members differ, the largest
   * counts. A Job's succeeded pods count while they exist, but no other finished pod does, so lower it when the group
   * shrinks.
   */
  'colocate-size': { place: 'annotation' },
  /**
   * With `colocate`: the group shares a value of this node label, such as a zone, in place of a node. If members
   * differ, the newest counts.
   */
  'colocate-topology-key': { place: 'annotation' },
};

const LABEL_KEY = /^([a-z0-9]([-a-z0-9.]*[a-z0-9])?\/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?$/;

/** On the member that a group moves for. The highest sequence in the group counts. */
export const moveRecord = new RecordFormat('move', z.object({ domain: z.string(), sequence: z.number() }));

export const membershipOf = podData('colocate', ({ keys }) => {
  keys.require('colocate-size', 'colocate');
  keys.require('colocate-topology-key', 'colocate');
  const name = keys.read('colocate', matching(/./), 'a name');
  const size = Number(keys.read('colocate-size', matching(/^[1-9]\d{0,3}$/), 'a whole number from 1 to 9999') ?? 1);
  const topologyKey = keys.read(
    'colocate-topology-key',
    matching(LABEL_KEY),
    'a node label such as topology.kubernetes.io/zone',
  );
  const move = keys.record(moveRecord);
  return name === undefined ? undefined : { name, size, topologyKey, move };
});

export function groupKeyOf(pod: Pod): string | undefined {
  const membership = membershipOf(pod);
  return membership && `${pod.namespace}/${membership.name}`;
}

export const byGroup = podIndex((pod) => (isFinished(pod) ? undefined : groupKeyOf(pod)));
export const succeededByGroup = podIndex((pod) => (pod.phase === 'Succeeded' ? groupKeyOf(pod) : undefined));
