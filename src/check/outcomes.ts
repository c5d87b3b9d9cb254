// What would happen to each workload in a real cluster, with one row for the pods that fare alike.
import { keyOf } from '../api/refs.js';
import { some } from '../api/text.js';
import { workloadOf, type Pod } from '../cache/pod.js';
import { publishedQueues } from '../cache/published-queue.js';
import type { Cause, Gaps, Named } from '../framework/report.js';
import { signature } from '../planner/signature.js';
import { startOf, type Start } from '../report/no-estimate.js';
import { queuePlace } from '../report/obstacles.js';
import { canJudge, seesAllNodesAndPods } from '../report/sight.js';
import { fateBesideClosings } from './closings.js';
import type { Parsed } from './documents.js';
import { siblingsOf, place, type Fate } from './forecast.js';
import type { Rehearsal } from './rehearsal.js';
import type { Workload } from './workloads.js';

export interface Outcome extends Named, Start {
  readonly file: string;
  readonly line: number;
  readonly kind: string;
  /** The workload's own pods, or those that Berth makes for it. */
  readonly role: 'pod' | 'server' | 'task';
  readonly pods: number;
  readonly outcome: 'runs' | 'preempts' | 'waits' | 'never' | 'unknown';
  readonly nodes: readonly string[];
  readonly victims: readonly Named[];
  readonly causes: readonly Cause[];
}

interface Member {
  readonly pod: Pod;
  readonly origin: Workload;
}

export class Outcomes {
  readonly rows: Outcome[] = [];
  private readonly replaced: string[] = [];
  /** The names of the claims that would be made along with the pods. */
  private readonly assumed = new Set<string>();
  private readonly newClaims: ReadonlySet<string>;

  constructor(
    private readonly rehearsal: Rehearsal,
    { entries }: Parsed,
    private readonly gaps: Gaps,
  ) {
    const claims = entries.filter(({ object }) => object.kind === 'PersistentVolumeClaim');
    this.newClaims = new Set(claims.map(({ object }) => object.metadata.name ?? ''));
  }

  get notes(): string[] {
    const waiters = [...publishedQueues(this.rehearsal.view.cluster).values()].find(({ length }) => length)?.length;
    return [
      this.replaced.length > 0 && `The pods that exist of ${some(this.replaced)} are taken to be replaced.`,
      this.assumed.size > 0 && `Claims that do not exist yet are taken to suit any node: ${some([...this.assumed])}.`,
      waiters !== undefined && `The length of the queue is ${waiters}.`,
    ].filter((note) => note !== false);
  }

  /** A workload that is applied again gives up the room that it has. */
  replaceExisting(workloads: readonly Workload[]): void {
    const { cluster } = this.rehearsal.view;
    for (const { kind, namespace, name } of workloads) {
      const pods = [...cluster.byNamespace.get(namespace)];
      const own = new Set(
        pods.filter((pod) => workloadOf(pod) === `${namespace}/${kind}/${name}`).map(({ uid }) => uid),
      );
      for (const pod of pods) if (own.has(pod.uid) || own.has(pod.controller?.uid ?? '')) cluster.pods.remove(pod);
      if (own.size > 0) this.replaced.push(`${kind} ${name}`);
    }
  }

  /** Tasks run before their workloads, so each has the room that is there now. */
  addTasks(): void {
    this.add(this.rehearsal.pods().filter(({ pod }) => this.roleOf(pod) === 'task'));
  }

  /** The pods of a faulty workload take part, and their finding says all there is to say of them. */
  addWorkloads(faulty: ReadonlySet<Workload>): void {
    const stuck = this.rows.filter(({ outcome }) => outcome === 'never');
    const members = this.rehearsal
      .pods()
      .filter(({ origin }) => !stuck.some((task) => task.kind === origin.kind && keyOf(task) === keyOf(origin)));
    this.add(members, faulty);
    const files = [...new Set(this.rows.map(({ file }) => file))];
    this.rows.sort((a, b) => files.indexOf(a.file) - files.indexOf(b.file) || a.line - b.line);
  }

  private roleOf({ controller }: Pod): Outcome['role'] {
    return controller?.kind === 'Pod' ? 'server' : this.rehearsal.tasks.has(controller?.uid ?? '') ? 'task' : 'pod';
  }

  private add(members: readonly Member[], silent?: ReadonlySet<Workload>): void {
    if (members.length === 0) return;
    const { view } = this.rehearsal;
    const pods = members.map(({ pod }) => pod);
    for (const member of members) this.dropNewClaims(member);
    const victims = seesAllNodesAndPods(this.gaps) ? place(pods, view) : new Map<string, never>();
    const alike = new Map<string, { origin: Workload; pods: [Pod, ...Pod[]] }>();
    for (const { pod: made, origin } of members) {
      const pod = view.cluster.pods.get(made.uid) ?? made;
      const fate = pod.nodeName === undefined ? siblingsOf(pod) : String(victims.has(pod.uid));
      const key = `${origin.kind} ${keyOf(origin)} ${this.roleOf(pod)} ${fate}`;
      if (!silent?.has(origin) && !alike.get(key)?.pods.push(pod)) alike.set(key, { origin, pods: [pod] });
    }
    const fates = new Map<string, Fate>();
    /** Pods that are alike wait for the same causes, and differ only in their places. */
    const fateOf = (pod: Pod): Fate => {
      const kind = signature(pod, view);
      const fate = fates.get(kind) ?? fateBesideClosings(pod, view);
      fates.set(kind, fate);
      return { ...fate, causes: fate.causes.flatMap((each) => (each.code === 'queue' ? queuePlace(pod, view) : each)) };
    };
    for (const { origin, pods: set } of alike.values()) {
      const [first] = set;
      const { file, kind, namespace, name } = origin;
      const row = { file, line: origin.lineOf([]), kind, namespace, name, role: this.roleOf(first), pods: set.length };
      const nothing = { position: null, nodes: [], victims: [], causes: [] };
      if (!canJudge(first, view, this.gaps)) this.rows.push({ ...row, outcome: 'unknown', ...nothing });
      else if (first.nodeName === undefined) {
        const fate = fateOf(first);
        this.rows.push({
          ...row,
          ...nothing,
          ...fate,
          ...(fate.outcome === 'waits' && startOf(first, view, this.gaps)),
        });
      } else {
        const evicted = [...new Set(set.flatMap(({ uid }) => victims.get(uid) ?? []))];
        this.rows.push({
          ...row,
          outcome: evicted.length > 0 ? 'preempts' : 'runs',
          ...nothing,
          nodes: [...new Set(set.flatMap(({ nodeName }) => nodeName ?? []))].sort(),
          victims: evicted.map((victim) => ({ namespace: victim.namespace, name: victim.name })),
        });
      }
    }
  }

  /** Where a claim that is still to be made will let the pod run is for its provisioner to say. */
  private dropNewClaims({ pod, origin }: Member): void {
    const { pods, volumeClaims } = this.rehearsal.view.cluster;
    const isMade = (name: string): boolean =>
      this.newClaims.has(name) ||
      name.startsWith(`${pod.name}-`) ||
      origin.claimTemplates.some(({ metadata }) => name === `${metadata.name}-${pod.name}`);
    const isNew = (name: string): boolean => !volumeClaims.get(`${pod.namespace}/${name}`) && isMade(name);
    for (const name of pod.volumeClaims.filter(isNew)) this.assumed.add(name);
    pods.update(pod, { volumeClaims: pod.volumeClaims.filter((name) => !isNew(name)) });
  }
}
