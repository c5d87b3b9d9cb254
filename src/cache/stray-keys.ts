// Labels and annotations of a node or a namespace that were meant for Berth, and that it would pass over in silence.
import { hasBerthsPrefix, nearestKey, PREFIX, specOf, type Keys } from '../api/keys.js';
import type { Labels } from '../api/manifest.js';
import { ADOPT, ADOPTIONS } from '../api/review.js';
import type { Namespace } from './objects.js';

interface Keyed {
  readonly labels?: Labels;
  readonly annotations?: Labels;
}

/** Each names a key and its fix. `name` is the object's, where the message must give it. */
export function strayKeys(
  kind: 'node' | 'namespace',
  { labels = {}, annotations = {} }: Keyed,
  keys: Keys,
  name = '',
): string[] {
  const judge = (field: 'label' | 'annotation', full: string): string | never[] => {
    if (!hasBerthsPrefix(full)) return [];
    const own = Object.fromEntries(Object.entries(keys).filter(([, { place }]) => place.startsWith(`${kind} `)));
    const written = full.slice(full.indexOf('/') + 1);
    const meant = specOf(written, own) ? written : nearestKey(written, own);
    const subject = `the ${field} ${full}${name && ` of ${kind} ${name}`}`;
    if (meant === undefined) return full.startsWith(PREFIX) ? `${subject} means nothing on a ${kind}; remove it` : [];
    const right = own[meant]?.place.slice(kind.length + 1) ?? field;
    if (right !== field) return `${subject} has no effect; write the ${right} ${PREFIX}${meant}`;
    return full === PREFIX + meant ? [] : `${subject} has no effect; write ${PREFIX}${meant}`;
  };
  return [
    ...Object.keys(labels).flatMap((key) => judge('label', key)),
    ...Object.keys(annotations).flatMap((key) => judge('annotation', key)),
  ];
}

/** Bad values of a plugin's labels are for that plugin to tell. */
export function namespaceProblems(namespace: Namespace, keys: Keys): string[] {
  const { name, labels } = namespace;
  const adoption = labels[ADOPT];
  const isSound = adoption === undefined || ADOPTIONS.some((each) => each === adoption);
  return [
    ...strayKeys('namespace', namespace, keys, name),
    ...(isSound
      ? []
      : [`the label ${ADOPT} of namespace ${name} is "${adoption}"; set it to ${ADOPTIONS.join(' or ')}`]),
  ];
}
