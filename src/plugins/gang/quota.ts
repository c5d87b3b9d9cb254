// Pending pods use up a ResourceQuota, so two gangs can each get some of their pods made and then wait for ever.
// A gang that lacks pods is called short. Berth suspends the Jobs of some short gangs until another has all its pods.
import type { PodSpec, Quantities, QuotaScope, RawQuota } from '../../api/manifest.js';
import { addAmounts, formatAmount, parseAmounts, type Amounts } from '../../api/quantity.js';
import { keyOf, type Identity } from '../../api/refs.js';
import { holds } from '../../api/selectors.js';
import type { Cluster } from '../../cache/cluster.js';
import { indexOf, podData, watch } from '../../cache/extensions.js';
import { identify } from '../../cache/objects.js';
import { byQueueOrder } from '../../cache/pod.js';
import { act, inform, type Action } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { gangConfig } from './config.js';
import type { Gang } from './gang.js';
import { gangsOf } from './gangs.js';
import { gangJobs, yieldRecord, type GangJob } from './jobs.js';
import { declaredBy, membershipOf } from './keys.js';

interface Quota extends Identity {
  readonly scopes: readonly QuotaScope[];
  readonly hard: Amounts;
  readonly used: Amounts;
}

/** Keeps a quota's keys, such as `limits.cpu`, and parses each value in the units of its resource, here `cpu`. */
function parse(quantities: Quantities | undefined, prefix = ''): Amounts {
  return Object.fromEntries(
    Object.entries(quantities ?? {}).map(([name, value]) => {
      const resource = resourceOf(name);
      return [prefix + name, parseAmounts({ [resource]: value })[resource] ?? 0];
    }),
  );
}

const resourceOf = (name: string): string => name.replace(/^(requests|limits)\./, '');

export const quotas = watch<Quota>({
  kind: 'ResourceQuota',
  scope: 'namespaced',
  optional: 'even-if-refused',
  keyOf,
  slim: (raw: RawQuota) => ({
    ...identify('ResourceQuota', raw),
    scopes: [
      ...(raw.spec?.scopes ?? []).map((scopeName) => ({ scopeName, operator: 'Exists' })),
      ...(raw.spec?.scopeSelector?.matchExpressions ?? []),
    ],
    hard: parse(raw.status?.hard),
    used: parse(raw.status?.used),
  }),
});

const quotasByNamespace = indexOf(quotas, ({ namespace }) => namespace);
const yieldingJobs = indexOf(gangJobs, ({ namespace, yielded }) => yielded && namespace);

/** What one pod counts for in a quota, and the scopes that it is in. */
interface Charge {
  readonly amounts: Amounts;
  readonly scopes: Readonly<Record<string, string | undefined>>;
}

function readCharge(spec: PodSpec, requests: Amounts): Charge {
  const amounts: Record<string, number> = { pods: 1, 'count/pods': 1, ...requests };
  for (const [name, amount] of Object.entries(requests)) amounts[`requests.${name}`] = amount;
  for (const { resources } of spec.containers) addAmounts(amounts, parse(resources?.limits, 'limits.'));
  const scopes = {
    PriorityClass: spec.priorityClassName,
    [spec.activeDeadlineSeconds === undefined ? 'NotTerminating' : 'Terminating']: '',
    [(requests.cpu ?? requests.memory) ? 'NotBestEffort' : 'BestEffort']: '',
  };
  return { amounts, scopes };
}

export const chargeOf = podData('quota', ({ raw, ours, needs }) =>
  ours && !raw.spec.nodeName && declaredBy(raw) ? readCharge(raw.spec, needs.requests) : undefined,
);

/** One resource of one quota. */
interface Limit {
  readonly quota: Quota;
  readonly resource: string;
  readonly hard: number;
  readonly used: number;
  /** How much of the resource one pod with the given `Charge` takes. */
  readonly each: number;
}

function amountIn({ quota, resource }: Pick<Limit, 'quota' | 'resource'>, charge: Charge | undefined): number {
  const applies = quota.scopes.every((scope) => holds({ ...scope, key: '' }, charge?.scopes[scope.scopeName]));
  return applies ? (charge?.amounts[resource] ?? 0) : 0;
}

/** The limits that a pod with this charge counts against. */
export function limitsOn(charge: Charge | undefined, namespace: string, cluster: Cluster): Limit[] {
  return [...quotasByNamespace(cluster).get(namespace)]
    .sort((a, b) => a.name.localeCompare(b.name))
    .flatMap((quota) =>
      Object.entries(quota.hard).map(([resource, hard]) => {
        return { quota, resource, hard, used: quota.used[resource] ?? 0, each: amountIn({ quota, resource }, charge) };
      }),
    )
    .filter(({ each }) => each > 0);
}

/** The limits on the gang's missing pods, which are taken to be like its newest. */
function limitsOnMissing({ starters, namespace }: Gang, cluster: Cluster): Limit[] {
  const newest = starters.at(-1);
  return newest ? limitsOn(chargeOf(newest), namespace, cluster) : [];
}

const isUsedUp = ({ used, each, hard }: Limit): boolean => used + each > hard;

export function describeLimit({ quota, resource, hard }: Limit): string {
  return `the ResourceQuota ${quota.name} allows ${formatAmount(resourceOf(resource), hard)} ${resource}`;
}

/** The limit for which the API server refuses the short gang's other pods, if any. */
export function limitInTheWay(gang: Gang, cluster: Cluster): Limit | undefined {
  return limitsOnMissing(gang, cluster).find(isUsedUp);
}

/** The gang's one Job, if Berth may suspend that. */
function suspendable({ jobs: [job], starters: [pod] }: Gang): GangJob | undefined {
  return job?.isStandalone && pod && !membershipOf(pod)?.byName ? job : undefined;
}

/** Finds the first gang whose pods would fit the quota without those of other short gangs, and suspends their Jobs, last first. */
function makeWay(short: readonly Gang[], { cluster, now }: View): Action[] {
  for (const gang of short) {
    const limits = limitsOnMissing(gang, cluster);
    if (!limits.some(isUsedUp)) continue;
    const heldBy = ({ waiting }: Gang, limit: Limit): number =>
      waiting.reduce((sum, pod) => sum + amountIn(limit, chargeOf(pod)), 0);
    const lacking = new Map(limits.map((limit) => [limit, limit.used + gang.missing * limit.each - limit.hard]));
    const jobs: GangJob[] = [];
    for (const other of short.toReversed()) {
      const job = other === gang ? undefined : suspendable(other);
      if (!job || ![...lacking].some(([limit, amount]) => amount > 0 && heldBy(other, limit) > 0)) continue;
      jobs.push(job);
      for (const [limit, amount] of lacking) lacking.set(limit, amount - heldBy(other, limit));
    }
    if ([...lacking.values()].some((amount) => amount > 0)) continue;
    const message = `Suspended until gang ${gang.name} has its pods, since the ResourceQuota does not hold both gangs`;
    return jobs.flatMap((job) => [
      { kind: 'suspend', target: job, suspend: true, annotations: yieldRecord.write({ to: gang.key, at: now }) },
      inform(job, 'WaitingForQuota', message),
    ]);
  }
  return [];
}

/** Has the gangs of a namespace take turns at its quota. Deleting pods would not do: their Job makes them again at once. */
export const quotaTurns: Reconciler = {
  name: 'quota-turns',
  keys(change, cluster) {
    const member = change.kind === 'pod' && membershipOf(change.pod) ? change.pod : undefined;
    const namespace = (member ?? quotas.changed(change) ?? gangJobs.changed(change))?.namespace;
    if (namespace === undefined) return [];
    return quotasByNamespace(cluster).get(namespace).size + yieldingJobs(cluster).get(namespace).size > 0
      ? [namespace]
      : [];
  },
  reconcile(namespace, view) {
    const { cluster, config, now } = view;
    const short = gangsOf(cluster)
      .list('short')
      .filter((gang) => gang.namespace === namespace && !gang.jobs.some(({ isStopped }) => isStopped));
    const yielding = [...yieldingJobs(cluster).get(namespace)];
    if (yielding.length > 0) {
      // Resume a Job once the gang that it made way for has its pods, or after a timeout: other pods may have taken the quota.
      const endOf = ({ yielded, isSuspended }: GangJob): number =>
        isSuspended && yielded && short.some(({ key }) => key === yielded.to)
          ? yielded.at + gangConfig(config).recoveryTimeout
          : 0;
      const ends = yielding.map(endOf).filter((end) => now < end);
      const actions = yielding
        .filter((job) => now >= endOf(job))
        .map((target): Action => ({ kind: 'suspend', target, suspend: false, annotations: yieldRecord.erase() }));
      return { actions, recheckAt: ends.length > 0 ? Math.min(...ends) : undefined };
    }
    const stuck = short
      .flatMap((gang) => {
        const place = gang.founder ?? gang.starters[0];
        return place && !gang.isForming ? { gang, place } : [];
      })
      .sort((a, b) => byQueueOrder(a.place, b.place))
      .map(({ gang }) => gang);
    return act(...(config.evictor.dryRun ? [] : makeWay(stuck, view)));
  },
};
