// The cluster's gangs. Every member asks for its gang, so each is worked out once after a change to its pods or workload.
import type { Identity } from '../../api/refs.js';
import type { Cluster } from '../../cache/cluster.js';
import { groupBy, Index } from '../../cache/indexes.js';
import { isAlive, isFinished, isService, workloadOf, type Pod } from '../../cache/pod.js';
import { Gang, type Parts } from './gang.js';
import { gangJobs, widthOf, type GangJob } from './jobs.js';
import { GANG_SIZE, LARGEST_GANG, membershipOf, type Membership } from './keys.js';
import { serviceOf, SERVICES, workloadKey } from './services.js';
import { findWorkload, WORKLOADS } from './workloads.js';

/** The gangs that a plugin needs at every look at the queue. Keeping these lists spares it a walk past all the others. */
const LISTS = {
  movedUp: ({ founder }) => !!founder,
  short: ({ isShort, starters }) => isShort && starters.length > 0,
  incomplete: ({ isIncomplete }) => isIncomplete,
  /** It has nodes, and no more pods will come. */
  running: ({ holders, waiting, isIncomplete }) => holders.length > 0 && waiting.length === 0 && !isIncomplete,
} satisfies Record<string, (gang: Gang) => boolean>;

class Gangs {
  private readonly pods = new Index<Pod>((pod) => membershipOf(pod)?.key);
  private readonly jobs = new Index<GangJob>(({ membership }) => membership.key);
  private readonly byWorkload = new Index<Pod>((pod) => {
    const membership = membershipOf(pod);
    if (membership?.workload) return workloadKey({ ...membership.workload, namespace: pod.namespace });
    return membership && isService(pod) ? workloadOf(pod) : undefined;
  });
  /** For each key, its gangs by the roles of their pods. */
  private readonly known = new Map<string, ReadonlyMap<string | undefined, Gang>>();
  private readonly changed = new Set<string>();
  private readonly lists = new Map(Object.keys(LISTS).map((name) => [name, new Set<Gang>()]));
  private cluster: Cluster | undefined;

  add(pod: Pod): void {
    this.pods.add(pod);
    this.byWorkload.add(pod);
    this.touch(membershipOf(pod));
  }

  delete(pod: Pod): void {
    this.pods.delete(pod);
    this.byWorkload.delete(pod);
    this.touch(membershipOf(pod));
  }

  /** Starts to follow the cluster's Jobs and workloads, unless it does already. */
  follow(cluster: Cluster): this {
    if (this.cluster) return this;
    this.cluster = cluster;
    const onJob = (change: 'add' | 'delete') => (job: GangJob) => {
      this.jobs[change](job);
      this.touch(job.membership);
    };
    gangJobs(cluster).index(() => ({ add: onJob('add'), delete: onJob('delete') }));
    const onWorkload = (workload: Identity): void => {
      for (const pod of this.byWorkload.get(workloadKey(workload))) this.touch(membershipOf(pod));
    };
    const follower = { add: onWorkload, delete: onWorkload };
    for (const table of WORKLOADS) table(cluster).index(() => follower);
    for (const table of SERVICES) table(cluster).index(() => follower);
    return this;
  }

  /** By the roles of their pods. */
  withKey(key: string): ReadonlyMap<string | undefined, Gang> | undefined {
    const [first, ...rest] = this.changed.delete(key) ? this.pods.get(key) : [];
    if (!first || !this.cluster) return this.known.get(key);
    const byRole = new Map<string | undefined, Gang>();
    for (const parts of partsOf([first, ...rest], [...this.jobs.get(key)], this.cluster)) {
      const gang = new Gang(parts);
      for (const pod of parts.pods) byRole.set(membershipOf(pod)?.workload?.role, gang);
      for (const [name, belongs] of Object.entries(LISTS)) if (belongs(gang)) this.lists.get(name)?.add(gang);
    }
    this.known.set(key, byRole);
    return byRole;
  }

  all(): Gang[] {
    return [...this.pods.entries()].flatMap(([key]) => [...new Set(this.withKey(key)?.values())]);
  }

  list(name: keyof typeof LISTS): Gang[] {
    for (const key of this.changed) this.withKey(key);
    return [...(this.lists.get(name) ?? [])];
  }

  private touch(membership: Membership | undefined): void {
    if (!membership) return;
    const { key } = membership;
    for (const gang of this.known.get(key)?.values() ?? []) for (const list of this.lists.values()) list.delete(gang);
    this.known.delete(key);
    if (this.pods.get(key).size > 0) this.changed.add(key);
    else this.changed.delete(key);
  }
}

/** The gangs of the pods that have one key: one for each stage of their workload. */
function partsOf(pods: readonly [Pod, ...Pod[]], jobs: readonly GangJob[], cluster: Cluster): Parts[] {
  const membership = membershipOf(pods.find(isAlive) ?? pods[0]);
  if (!membership) return [];
  const whole = { name: membership.name, membership, pods, jobs };
  const unknown = (fault: string): Parts[] => [
    { ...whole, size: pods.filter((pod) => !isFinished(pod)).length, fault },
  ];
  const unknownSize = (cause: string): Parts[] => unknown(`${GANG_SIZE} is taken from the workload, and ${cause}`);
  const within = (all: Parts[]): Parts[] =>
    all.some(({ size }) => size > LARGEST_GANG)
      ? unknownSize(`that has over ${LARGEST_GANG} pods; make it smaller`)
      : all;
  if (membership.fault !== undefined) return unknown(membership.fault);
  if (membership.size !== undefined) {
    const size = pods.filter(isAlive).reduce((most, pod) => Math.max(most, membershipOf(pod)?.size ?? 0), 1);
    return [{ ...whole, size, service: serviceOf(pods.find(isAlive) ?? pods[0], cluster) }];
  }
  if (!membership.workload) {
    if (jobs[0]) return within([{ ...whole, size: widthOf(jobs[0]) }]);
    return unknownSize(`Berth does not see a Job ${membership.name} with that key in its pod template`);
  }
  const { kind, name } = membership.workload;
  const workload = findWorkload(kind, pods[0].namespace, name, cluster);
  // kube-scheduler keeps its own pod groups whole, with or without Berth.
  if (typeof workload === 'string') return kind === 'PodGroup' ? [] : unknownSize(workload);
  if (workload.obstacle !== undefined) return unknown(`the ${kind} ${name} cannot be a gang: ${workload.obstacle}`);
  const stages = groupBy(workload.roles, ({ stage }) => stage);
  return within(
    [...stages].flatMap(([stage, roles]) => {
      const isOwn = (each: Membership | undefined): boolean => roles.some((role) => role.name === each?.workload?.role);
      const [first, ...rest] = pods.filter((pod) => isOwn(membershipOf(pod)));
      if (!first) return [];
      return {
        name: stage ? `${membership.name}-${stage}` : membership.name,
        membership,
        pods: [first, ...rest] as const,
        size: roles.reduce((sum, role) => sum + role.pods, 0),
        jobs: jobs.filter((job) => isOwn(job.membership)),
        workload,
      };
    }),
  );
}

const create = (): Gangs => new Gangs();

export function gangsOf(cluster: Cluster): Gangs {
  return cluster.pods.index(create).follow(cluster);
}

export function gangOf(pod: Pod, cluster: Cluster): Gang | undefined {
  const membership = membershipOf(pod);
  return membership && gangsOf(cluster).withKey(membership.key)?.get(membership.workload?.role);
}
