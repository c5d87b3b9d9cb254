export const PREFIX = 'berth.scheduler/';

export const QUEUE_GATE = `${PREFIX}queue`;
/** The condition of a pod that is waiting on permit. */
export const HELD = `${PREFIX}held`;

/**
 * A pod's keys go in its pod template, not on the Deployment or Job, where they are ignored. A value has at most 512
 * characters, and `yes` and `no` count as `true` and `false`. An unknown key, a bad value, or a label written as an
 * annotation keeps the pod Pending with the fix. On a node or namespace, such a key is ignored and gets a `BadKey`
 * Event.
 */
export interface KeySpec {
  readonly place:
    'label' | 'annotation' | `${'node' | 'namespace'} ${'label' | 'annotation'}` | 'scheduling gate' | 'condition';
  /** It also has an effect on the pods of other schedulers. */
  readonly anyScheduler?: boolean;
  /** This label marks the pods that Berth makes. */
  readonly made?: boolean;
  /** The only workloads whose pods may have it, such as "Deployments". */
  readonly onlyFor?: string;
  /** The most characters of a value, in place of LONGEST_VALUE, and what to do about a longer one. */
  readonly limit?: { readonly length: number; readonly fix: string };
}

/** Keys by their names after the prefix. The comment above each key is its entry in docs/reference/keys.md. */
export type Keys = Readonly<Record<string, KeySpec>>;

export const LONGEST_VALUE = 512;

export const CORE_KEYS: Keys = {
  /**
   * Keeps a waiting GPU job from kube-scheduler. Berth lifts it for the first `gpu.queueLookahead` jobs, and for any
   * job that a free slot or an eviction would start. On a pod that needs no GPU it is lifted at once.
   */
  queue: { place: 'scheduling gate' },
  /**
   * With `gpu`, the webhook gives Berth the namespace's new GPU jobs, and its pods with a key that only Berth honours.
   * With `all`, it gives it every new pod. It leaves alone static pods, DaemonSets' pods, and pods that name a node or
   * a scheduler other than `default-scheduler`.
   */
  adopt: { place: 'namespace label' },
  /** The pod has a node, and its Binding waits for another pod. */
  held: { place: 'condition' },
  /**
   * With `"true"`, Berth never evicts the pod. These annotations of other tools do the same, unless Berth's webhook
   * added them: `descheduler.alpha.kubernetes.io/prefer-no-eviction` with any value, `karpenter.sh/do-not-disrupt` or
   * `do-not-evict` with any but `"false"`, and `cluster-autoscaler.kubernetes.io/safe-to-evict` with `"false"` or
   * `on-completion`.
   */
  'no-evict': { place: 'annotation', anyScheduler: true },
};

export function specOf(name: string, keys: Keys): KeySpec | undefined {
  return Object.hasOwn(keys, name) ? keys[name] : undefined;
}

export function parseBoolean(text: string): boolean | undefined {
  const word = text.trim().toLowerCase();
  if (word === 'true' || word === 'yes') return true;
  return word === 'false' || word === 'no' ? false : undefined;
}

/** The known key that a misspelt one is closest to, if any is close. */
export function nearestKey(name: string, keys: Keys): string | undefined {
  return Object.keys(keys)
    .map((key) => ({ key, edits: editDistance(lettersOf(name), lettersOf(key)) }))
    .filter(({ key, edits }) => edits <= Math.min(MOST_EDITS, key.length / 3))
    .sort((a, b) => a.edits - b.edits)[0]?.key;
}

/** The key that was probably meant by one whose prefix is nearly Berth's. */
export function withPrefixCorrected(key: string, keys: Keys): string | undefined {
  const [prefix = '', name = ''] = key.split('/');
  const near = `${prefix}/` !== PREFIX && editDistance(`${prefix}/`, PREFIX) <= MOST_EDITS;
  return near && specOf(name, keys) ? PREFIX + name : undefined;
}

/** Whether the key's prefix is Berth's, a slip of it, or another domain with Berth's name in it. */
export function hasBerthsPrefix(key: string): boolean {
  const prefix = key.slice(0, key.indexOf('/') + 1);
  return prefix.includes('berth') || editDistance(prefix, PREFIX) <= MOST_EDITS;
}

/** Whether another scheduler's name is a slip of this one. A longer one, such as berth-2, may be a second Berth's. */
export function isSlipOf(written: string, schedulerName: string): boolean {
  const [theirs, ours] = [lettersOf(written), lettersOf(schedulerName)];
  if (theirs.startsWith(ours)) return ['', 'scheduler'].includes(theirs.slice(ours.length));
  // Names such as gpu and cpu, or berth-a and berth-b, differ by little on purpose.
  return /^[a-z]{5,}$/.test(schedulerName) && editDistance(theirs, ours) <= MOST_EDITS;
}

function lettersOf(text: string): string {
  return text.toLowerCase().replace(/[-_.\s]/g, '');
}

const MOST_EDITS = 2;

function editDistance(from: string, to: string): number {
  if (Math.abs(from.length - to.length) > MOST_EDITS) return Infinity;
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
