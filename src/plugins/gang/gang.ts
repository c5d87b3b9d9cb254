import { groupBy } from '../../cache/indexes.js';
import { byAge, hasOtherGate, isAlive, isFinished, isWaiting, type Pod } from '../../cache/pod.js';
import { untrackedOf } from '../../lifecycle/job-tracking.js';
import { isDone, wantedBy, widthOf, type GangJob } from './jobs.js';
import { membershipOf, startOf, type Membership } from './keys.js';
import type { Service } from './services.js';
import type { Workload } from './workloads.js';

/** What a gang is worked out from. */
export interface Parts {
  readonly name: string;
  readonly pods: readonly [Pod, ...Pod[]];
  readonly membership: Membership;
  readonly size: number;
  readonly jobs: readonly GangJob[];
  readonly workload?: Workload;
  readonly service?: Service | undefined;
  /** Why Berth cannot tell its members or size. */
  readonly fault?: string;
}

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);
/** When a pod succeeded. Infinity if it has not. */
export const endOf = ({ phase, startedAt = Infinity, ranMs = Infinity }: Pod): number =>
  phase === 'Succeeded' ? startedAt + ranMs : Infinity;
const roleOf = (pod: Pod): string | undefined => membershipOf(pod)?.workload?.role;

/** The pods of one gang, as they are at one moment. */
export class Gang {
  readonly key: string;
  readonly namespace: string;
  readonly name: string;
  readonly size: number;
  readonly fault: string | undefined;
  /** All its pods, oldest first, also those that have ended. */
  readonly pods: readonly Pod[];
  /** The Jobs of this run. */
  readonly jobs: readonly GangJob[];
  /** The live members that have their node. */
  readonly bound: readonly Pod[];
  /** The members that have a node, if only while they terminate. */
  readonly holders: readonly Pod[];
  /** The member of this run that succeeded first. */
  readonly firstSuccess: Pod | undefined;
  /** Oldest first. A pod with a bad key or someone else's gate is left out. */
  readonly waiting: readonly Pod[];
  /** The oldest waiting pods, as many as the gang still needs. They start together, and the rest queue singly. */
  readonly starters: readonly Pod[];
  /** How many more pods it needs than it has. */
  readonly missing: number;
  /** Whether it lacks the pods to start. While some members run, a replacement does not wait for others. */
  readonly isShort: boolean;
  /** Whether a Job is making its pods at this moment. A Job writes its count of them once it has made all that it can. */
  readonly isForming: boolean;
  /** Whether some members run without another that they started with, or should have. */
  readonly isIncomplete: boolean;
  /** Whether Berth is about to evict all its running members. */
  readonly isBeingEvicted: boolean;
  /** A pod that stands for its place in the queue, if that is ahead of the starters' own. */
  readonly founder: Pod | undefined;
  private readonly uids: ReadonlySet<string>;
  private readonly core: ReadonlySet<string>;

  constructor({ name, pods: all, membership, size, jobs, workload, service, fault }: Parts) {
    this.key = membership.key;
    this.namespace = all[0].namespace;
    this.name = name;
    this.size = size;
    this.fault = fault;
    this.pods = all.toSorted(byAge);
    const live = this.pods.filter(isAlive);
    this.bound = live.filter(({ nodeName }) => nodeName !== undefined);
    this.waiting = live.filter((pod) => isWaiting(pod) && pod.problems.length === 0 && !hasOtherGate(pod));
    const run = membership.byName ? thisRun(this.pods, jobs) : { pods: this.pods, jobs };
    this.jobs = run.jobs;
    this.holders = this.pods.filter((pod) => pod.nodeName !== undefined && !isFinished(pod));
    this.firstSuccess = run.pods.filter((pod) => endOf(pod) < Infinity).sort((a, b) => endOf(a) - endOf(b))[0];

    // Members that are done are not made again, so the gang needs that many fewer. Pods beyond its size are done first.
    const byController = groupBy(run.pods, ({ controller }) => controller?.uid);
    const counts = run.jobs.map((job) => {
      const own = byController.get(job.uid) ?? [];
      byController.delete(job.uid);
      return { job, live: own.filter(isAlive).length, wanted: wantedBy(job, own) };
    });
    const withoutJob = [...byController.values()].flat();
    const done = sum(counts.map(({ job, wanted }) => widthOf(job) - wanted)) + withoutJob.filter(isDone).length;
    const spare = Math.max(0, sum(run.jobs.map(widthOf)) - size);
    const vacant = new Map(workload?.roles.map((role) => [role.name, role.pods]));
    const takesVacancy = (pod: Pod): boolean => {
      const role = roleOf(pod);
      const left = role === undefined ? 1 : (vacant.get(role) ?? 0);
      if (role !== undefined) vacant.set(role, left - 1);
      return left > 0;
    };
    this.core = new Set((fault ? this.bound : this.bound.filter(takesVacancy).slice(0, size)).map(({ uid }) => uid));
    const needed = Math.max(0, size - Math.max(0, done - spare) - this.core.size);

    this.starters = fault ? [] : newestRevisionFirst(this.waiting).filter(takesVacancy).slice(0, needed);
    this.uids = new Set(this.starters.map(({ uid }) => uid));
    this.missing = needed - this.starters.length;
    this.isShort = this.bound.length === 0 && (this.missing > 0 || !!fault);
    this.isForming = this.isShort && counts.some(({ job, live }) => !job.isStopped && job.active !== live);
    this.isBeingEvicted = this.bound.length > 0 && this.bound.every(untrackedOf);

    // A pod that is simply gone may have succeeded. It counts as lost only if something is known to want it back.
    const isWanted =
      this.starters.length > 0 ||
      counts.some(({ live, wanted }) => wanted > live) ||
      withoutJob.some(
        ({ phase, controller }) => phase === 'Failed' || (!membership.byName && controller?.kind !== 'Job'),
      );
    const isStopped = workload?.isStopped ?? (withoutJob.length === 0 && run.jobs.every((job) => job.isStopped));
    // A workload that is scaled up has lost nobody.
    const added = size - this.bound.reduce((most, pod) => Math.max(most, startOf(pod)?.size ?? size), 0);
    this.isIncomplete = this.bound.length > 0 && !fault && isWanted && !isStopped && needed > Math.max(0, added);

    const [[first], [oldest]] = [this.starters, run.pods];
    const ages = [workload, service, ...run.jobs, oldest?.nodeName === undefined ? undefined : oldest];
    const created = Math.min(...ages.map((each) => each?.created ?? Infinity));
    this.founder = first && created < first.created ? { ...first, created } : undefined;
  }

  isStarter({ uid }: Pod): boolean {
    return this.uids.has(uid);
  }

  /** Whether the gang can run on without this running pod. */
  isSpare({ uid }: Pod): boolean {
    return !this.core.has(uid);
  }

  /** Pods that stand for the missing ones, made in the likeness of this one. */
  standIns(model: Pod): Pod[] {
    const waiting = { ...model, nodeName: undefined, phase: 'Pending', deletesAt: undefined };
    return Array.from({ length: this.missing }, (_, index) => ({ ...waiting, uid: `${model.uid}+${index}` }));
  }
}

/** A Deployment whose first pods could not start is mended by a rollout, so its latest pods are the ones to try. */
function newestRevisionFirst(waiting: readonly Pod[]): readonly Pod[] {
  if (waiting[0]?.controller?.kind !== 'ReplicaSet' || membershipOf(waiting[0])?.byName) return waiting;
  return [...groupBy(waiting, ({ controller }) => controller?.uid).values()].reverse().flat();
}

/**
 * A gang's name can be used again for its next run. What has ended belongs to this run if its Job goes on, or if it
 * overlapped with a member of this run.
 */
function thisRun(pods: readonly Pod[], jobs: readonly GangJob[]): { pods: Pod[]; jobs: GangJob[] } {
  const live = pods.filter(isAlive);
  const goesOn = new Set(live.flatMap(({ controller }) => (controller?.kind === 'Job' ? controller.uid : [])));
  const began = Math.min(
    pods.find(({ controller, nodeName }) => nodeName && goesOn.has(controller?.uid ?? ''))?.created ?? Infinity,
    ...jobs.map(({ uid, hasFailures, created }) => (hasFailures && goesOn.has(uid) ? created : Infinity)),
  );
  const ownJobs = jobs.filter(({ uid, completedAt }) => goesOn.has(uid) || completedAt >= began);
  const isOfThisRun = ({ controller, boundAt = -Infinity }: Pod): boolean =>
    controller
      ? goesOn.has(controller.uid) || ownJobs.some(({ uid }) => uid === controller.uid) || boundAt >= began
      : boundAt >= (live[0]?.created ?? Infinity);
  return { pods: pods.filter((pod) => isAlive(pod) || isOfThisRun(pod)), jobs: ownJobs };
}
