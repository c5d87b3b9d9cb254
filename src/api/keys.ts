export const PREFIX = 'berth.scheduler/';

export const PEER_NAME = `${PREFIX}peer-name`;
export const PEER_IP = `${PREFIX}peer-ip`;
export const QUEUE_GATE = `${PREFIX}queue`;

/** Labels on what Berth creates. */
export const SERVER_OF = `${PREFIX}server-of`;
export const TASK = `${PREFIX}task`;
export const TASK_FOR = `${PREFIX}task-for`;

/** Conditions that Berth writes. */
export const PARTNER_FAILED = `${PREFIX}PartnerFailed`;
export const CONFIGURED = `${PREFIX}configured`;
export const HELD = `${PREFIX}held`;
export const PREEMPTOR = `${PREFIX}preemptor`;
export const SERVER_REFUSED = `${PREFIX}server-refused`;
export const RUN_ONCE = `${PREFIX}run-once`;

export type Place = 'label' | 'annotation' | 'node label' | 'scheduling gate' | 'condition';

/** Every key under the prefix, and where it belongs. */
export const KEYS = {
  'gpu-job': 'label',
  pair: 'label',
  role: 'label',
  colocate: 'label',
  'server-of': 'label',
  task: 'label',
  'task-for': 'label',
  'server-template': 'annotation',
  'start-timeout': 'annotation',
  'peer-name': 'annotation',
  'peer-ip': 'annotation',
  'colocate-size': 'annotation',
  'colocate-topology-key': 'annotation',
  'required-during-execution': 'annotation',
  'no-evict': 'annotation',
  'run-once': 'annotation',
  'run-after-ready': 'annotation',
  'gpu-node': 'node label',
  'gpu-slots': 'node label',
  queue: 'scheduling gate',
  PartnerFailed: 'condition',
  configured: 'condition',
  held: 'condition',
  preemptor: 'condition',
  'server-refused': 'condition',
} as const satisfies Record<string, Place>;

export type Key = keyof typeof KEYS;

export function isKey(name: string): name is Key {
  return Object.hasOwn(KEYS, name);
}

export function parseBoolean(text: string): boolean | undefined {
  const word = text.trim().toLowerCase();
  if (word === 'true' || word === 'yes') return true;
  return word === 'false' || word === 'no' ? false : undefined;
}

/** The known key that a misspelt one is closest to, if any is close. */
export function nearestKey(name: string): Key | undefined {
  const letters = (text: string): string => text.toLowerCase().replace(/[-_.]/g, '');
  return Object.keys(KEYS)
    .filter(isKey)
    .map((key) => ({ key, edits: editDistance(letters(name), letters(key)) }))
    .filter(({ key, edits }) => edits <= Math.min(2, key.length / 3))
    .sort((a, b) => a.edits - b.edits)[0]?.key;
}

/** The key that was probably meant by one whose prefix is nearly Berth's. */
export function withPrefixCorrected(key: string): string | undefined {
  const [prefix = '', name = ''] = key.split('/');
  const near = `${prefix}/` !== PREFIX && editDistance(`${prefix}/`, PREFIX) <= 2;
  return near && isKey(name) ? PREFIX + name : undefined;
}

function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      next.push(Math.min((row[j] ?? 0) + (from[i] === to[j] ? 0 : 1), (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1));
    }
    row = next;
  }
  return row[to.length] ?? 0;
}
