import type { Cluster } from '../../cache/cluster.js';
import { Index } from '../../cache/indexes.js';
import { byAge, hasOtherGate, isAlive, isFinished, isWaiting, type Pod } from '../../cache/pod.js';
import { membershipOf } from './keys.js';

/** The pods of one gang, as they are at one moment. */
export class Gang {
  readonly namespace: string;
  readonly name: string;
  /** The largest that a live member states. */
  readonly size: number;
  /** The live members that have their node. */
  readonly bound: readonly Pod[];
  /** Whether any member still has its node, if only while it terminates. */
  readonly holdsRoom: boolean;
  /** Oldest first. A pod with a bad key or someone else's gate is left out. */
  readonly waiting: readonly Pod[];
  /** The oldest waiting pods, as many as the gang still needs. They start together, and the rest queue singly. */
  readonly starters: readonly Pod[];
  /** How many more pods it needs than it has. */
  readonly missing: number;
  /** Whether it lacks the pods to start. While some members run, a replacement does not wait for others. */
  readonly isShort: boolean;
  /** The member, running or failed, whose place in the queue the starters take. */
  readonly founder: Pod | undefined;
  private readonly uids: ReadonlySet<string>;

  constructor(
    readonly key: string,
    all: readonly [Pod, ...Pod[]],
  ) {
    const pods = all.toSorted(byAge);
    const live = pods.filter(isAlive);
    this.namespace = all[0].namespace;
    this.name = membershipOf(all[0])?.name ?? '';
    this.size = live.reduce((most, pod) => Math.max(most, membershipOf(pod)?.size ?? 0), 1);
    this.bound = live.filter(({ nodeName }) => nodeName !== undefined);
    this.holdsRoom = pods.some((pod) => pod.nodeName !== undefined && !isFinished(pod));
    this.waiting = live.filter((pod) => isWaiting(pod) && pod.problems.length === 0 && !hasOtherGate(pod));
    // A label can be used again for the next run. A pod that has ended counts if its Job goes on, or if it was bound
    // while a pod of this run was there already.
    const jobs = new Set(live.flatMap(({ controller }) => (controller?.kind === 'Job' ? controller.uid : [])));
    const began =
      pods.find(({ controller, nodeName }) => nodeName && jobs.has(controller?.uid ?? ''))?.created ?? Infinity;
    const isOfThisRun = ({ controller, phase, boundAt = -Infinity }: Pod): boolean =>
      controller
        ? jobs.has(controller.uid) || (phase === 'Succeeded' && boundAt >= began)
        : boundAt >= (this.waiting[0]?.created ?? Infinity);
    const ofThisRun = pods.filter((pod) => isAlive(pod) || isOfThisRun(pod));
    // A Job does not make again those that have succeeded.
    const succeeded = ofThisRun.filter(({ phase }) => phase === 'Succeeded').length;
    const needed = Math.max(0, this.size - this.bound.length - succeeded);
    this.starters = this.waiting.slice(0, needed);
    this.missing = needed - this.starters.length;
    this.isShort = this.bound.length === 0 && this.missing > 0;
    this.uids = new Set(this.starters.map(({ uid }) => uid));
    const [oldest] = ofThisRun;
    this.founder = this.starters.length > 0 && oldest?.nodeName !== undefined ? oldest : undefined;
  }

  isStarter({ uid }: Pod): boolean {
    return this.uids.has(uid);
  }
}

/** Every member asks for its gang, so each is worked out once after a change to its pods. */
class Gangs {
  private readonly pods = new Index<Pod>((pod) => membershipOf(pod)?.key);
  private readonly known = new Map<string, Gang>();
  private readonly changed = new Set<string>();
  private readonly withFounder = new Map<string, Gang>();
  private readonly lacking = new Map<string, Gang>();

  add(pod: Pod): void {
    this.pods.add(pod);
    this.touch(pod);
  }

  delete(pod: Pod): void {
    this.pods.delete(pod);
    this.touch(pod);
  }

  get(key: string): Gang | undefined {
    const [first, ...rest] = this.changed.delete(key) ? this.pods.get(key) : [];
    if (!first) return this.known.get(key);
    const gang = new Gang(key, [first, ...rest]);
    this.known.set(key, gang);
    if (gang.founder) this.withFounder.set(key, gang);
    if (gang.isShort && gang.starters.length > 0) this.lacking.set(key, gang);
    return gang;
  }

  all(): Gang[] {
    return [...this.pods.entries()].flatMap(([key]) => this.get(key) ?? []);
  }

  /** Those that have been placed before, and have members waiting again. */
  resuming(): Gang[] {
    for (const key of this.changed) this.get(key);
    return [...this.withFounder.values()];
  }

  /** Those that have some of their pods, but too few to start. */
  short(): Gang[] {
    for (const key of this.changed) this.get(key);
    return [...this.lacking.values()];
  }

  private touch(pod: Pod): void {
    const key = membershipOf(pod)?.key;
    if (key === undefined) return;
    this.known.delete(key);
    this.withFounder.delete(key);
    this.lacking.delete(key);
    if (this.pods.get(key).size > 0) this.changed.add(key);
    else this.changed.delete(key);
  }
}

const create = (): Gangs => new Gangs();

export function gangsOf({ pods }: Cluster): Gangs {
  return pods.index(create);
}

export function gangOf(pod: Pod, cluster: Cluster): Gang | undefined {
  const key = membershipOf(pod)?.key;
  return key === undefined ? undefined : gangsOf(cluster).get(key);
}
