// What `berth explain` says of a Job, a Deployment and their like: one answer for all the pods that have the same.
import type { RawPod, RawWorkload } from '../api/manifest.js';
import { count } from '../api/text.js';
import { idOf } from '../cache/indexes.js';
import { byQueueOrder, hasOtherGate, isWaiting, type Pod } from '../cache/pod.js';
import { Slimmer } from '../cache/slim.js';
import type { View } from '../framework/plugin.js';
import { cause, type Cause, type Gaps, type Named } from '../framework/report.js';
import { podGroupOf } from '../planner/pod-group.js';
import { whyWaiting } from '../queue/decision.js';
import { EVICTIONS, evictionsOfReplaced, type PodEvent } from './endings.js';
import { explainPod, stateOf, type Explanation } from './explain.js';
import { withWayToApply } from './fixes.js';
import { mistakesOf, type Owner } from './mistakes.js';
import { placeOf, type QueuePlace } from './places.js';
import { canJudge } from './sight.js';

/** Explaining a waiting pod takes a search. */
const MOST_SUMMARIES = 20;

export interface Summary {
  /** In the order of the queue. */
  readonly pods: readonly string[];
  /** The explanation of the first of them. */
  readonly first: Explanation;
  /** Where the last of them stands. */
  readonly last: QueuePlace;
}

export interface WorkloadExplanation extends Named {
  readonly kind: string;
  /** What concerns the workload itself. */
  readonly causes: readonly Cause[];
  readonly summaries: readonly Summary[];
  readonly notes: readonly string[];
}

export interface Workload extends Owner {
  readonly kind: string;
  readonly spec: Partial<RawWorkload['spec']> & {
    readonly suspend?: boolean;
    readonly completionMode?: string;
    readonly jobTemplate?: Owner;
  };
  readonly status?: RawWorkload['status'];
}

export interface Member {
  readonly pod: Pod;
  readonly raw: RawPod;
  /** Its controller first. */
  readonly owners: readonly Owner[];
}

export interface WorkloadDossier {
  readonly workload: Workload;
  /** The ReplicaSets of a Deployment, or the Jobs of a CronJob. */
  readonly children: readonly Workload[];
  readonly members: readonly Member[];
  /** All of the namespace, oldest first. */
  readonly events: readonly PodEvent[];
  /** What Berth's webhook would make of a pod of the workload. */
  readonly admitted: (raw: RawPod) => RawPod;
}

export function explainWorkload(dossier: WorkloadDossier, view: View, gaps: Gaps): WorkloadExplanation {
  const { workload, members } = dossier;
  const eventsByUid = new Map<string | undefined, PodEvent[]>();
  for (const event of dossier.events) push(eventsByUid, event.involvedObject?.uid, event);
  const eventsOf = (uid: string | undefined): PodEvent[] => eventsByUid.get(uid) ?? [];
  const explain = ({ pod, raw, owners }: Member): Explanation =>
    explainPod(pod, { raw, owners, events: eventsOf(pod.uid) }, view, gaps);

  const names = new Set([...view.cluster.byNamespace.get(workload.metadata.namespace ?? '')].map(({ name }) => name));
  const reasons = new Map<string, string>();
  const reasonOf = (pod: Pod): string => {
    if (pod.heldNode !== undefined || hasOtherGate(pod)) return '';
    // Without a view of the nodes, the pod's needs stand for the cause.
    if (!canJudge(pod, view, gaps)) return pod.problems.join();
    if (!reasons.has(pod.uid)) {
      const reason = whyWaiting(pod, view);
      for (const { uid, needs } of podGroupOf(pod, view).members) if (needs === pod.needs) reasons.set(uid, reason);
    }
    return reasons.get(pod.uid) ?? '';
  };
  const alike = new Map<string, Member[]>();
  const position = ({ pod }: Member): number => placeOf(pod, view, gaps).position ?? Number.MAX_SAFE_INTEGER;
  for (const member of members.toSorted((a, b) => position(a) - position(b) || byQueueOrder(a.pod, b.pod))) {
    const { pod } = member;
    const words = isWaiting(pod)
      ? `${idOf(pod.needs)} ${String(hasOtherGate(pod))} ${reasonOf(pod)}`
      : explain(member)
          .causes.map(({ message }) => message)
          .join();
    push(alike, `${stateOf(pod)} ${withoutNames(words, pod, names)}`, member);
  }

  const sets = [...alike.values()].sort((a, b) => urgency(b[0]?.pod) - urgency(a[0]?.pod) || b.length - a.length);
  const left = sets.slice(MOST_SUMMARIES).flat().length;
  return {
    kind: workload.kind,
    namespace: workload.metadata.namespace ?? '',
    name: workload.metadata.name ?? '',
    causes: [
      ...ownCauses(dossier, eventsOf),
      ...(members.length === 0 ? withoutPods(dossier, view) : []),
      ...evictionsOfReplaced(eventsOfGonePods(dossier), { cluster: view.cluster, gaps }),
    ],
    summaries: sets.slice(0, MOST_SUMMARIES).flatMap((set) => {
      const [first, last] = [set[0], set.at(-1)];
      if (!first || !last) return [];
      return { pods: set.map(({ pod }) => pod.name), first: explain(first), last: placeOf(last.pod, view, gaps) };
    }),
    notes: left > 0 ? [`${count(left, 'more pod')} with other causes are left out; ask for one by its name.`] : [],
  };
}

function push<K, V>(map: Map<K, V[]>, key: K, value: V): void {
  if (!map.get(key)?.push(value)) map.set(key, [value]);
}

function urgency(pod: Pod | undefined): number {
  return pod ? ['succeeded', 'placed', 'terminating', 'failed', 'held', 'waiting'].indexOf(stateOf(pod)) : 0;
}

/** Two pods have the same cause although each message names the pod's own partner, claim or task. */
function withoutNames(message: string, pod: Pod, pods: ReadonlySet<string>): string {
  return message.replace(/[a-z0-9][-a-z0-9.]*/g, (word) => (pods.has(word) || word.includes(pod.name) ? '*' : word));
}

/** What the workload's controller says. A refusal counts until a pod has been created after it. */
function ownCauses({ workload, children }: WorkloadDossier, eventsOf: (uid?: string) => PodEvent[]): Cause[] {
  const { kind, spec, status } = workload;
  const failed = status?.conditions?.find(({ type, status }) => type === 'Failed' && status === 'True');
  const refusals = [workload, ...children].flatMap(({ metadata, spec: { replicas } }) => {
    const last = eventsOf(metadata.uid).findLast(({ reason }) => reason?.endsWith('Create'));
    return last?.reason === 'FailedCreate' && replicas !== 0 ? (last.message ?? []) : [];
  });
  return [
    ...(spec.suspend ? [cause('workload', `The ${kind} is suspended`, 'set spec.suspend to false')] : []),
    ...(failed ? [cause('workload', `The ${kind} failed: ${failed.message ?? ''} (${failed.reason ?? ''})`)] : []),
    ...refusals.slice(-1).map((words) => cause('workload', `The API server refused a pod: ${words}`)),
  ];
}

/** An Event does not name its pod's owner, so the pod is known by the name that its controller gave it. */
function eventsOfGonePods({ workload, children, members, events }: WorkloadDossier): PodEvent[] {
  const present = new Set<string | undefined>(members.map(({ pod }) => pod.uid));
  const isNamedBy = ({ metadata, spec }: Workload, name: string): boolean => {
    const stem = `${metadata.name ?? ''}-`;
    const indexed = spec.completionMode === 'Indexed' ? /^\d+-\w{5}$/ : /^\w{5}$/;
    return name.startsWith(stem) && (workload.kind === 'StatefulSet' ? /^\d+$/ : indexed).test(name.slice(stem.length));
  };
  const owners = children.length > 0 ? children : [workload];
  return events.filter(
    ({ reason = '', involvedObject: { uid, name = '' } = {} }) =>
      EVICTIONS.includes(reason) && !present.has(uid) && owners.some((owner) => isNamedBy(owner, name)),
  );
}

/** With no pod to judge, the template is judged. */
function withoutPods({ workload, admitted }: WorkloadDossier, view: View): Cause[] {
  const { jobTemplate } = workload.spec;
  const template = (jobTemplate ?? workload).spec?.template;
  if (!template) return [];
  const raw = admitted({ ...template, metadata: { ...template.metadata, namespace: workload.metadata.namespace } });
  const job = jobTemplate && {
    kind: 'job template of',
    metadata: { ...jobTemplate.metadata, name: workload.metadata.name },
  };
  const [pod, owners] = [new Slimmer(view.config, view.plugins).pod(raw), job ? [job, workload] : [workload]];
  return withWayToApply(mistakesOf(pod, raw, owners, view), pod, owners);
}
