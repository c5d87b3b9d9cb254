// Plays in memory what the controllers would do with new objects. Berth's part is played by its own reconcilers, so
// servers, matches and tasks come about here as they do in a cluster.
import type { Manifest, RawPod, RawWorkload, Template } from '../api/manifest.js';
import { keyOf, type Kind } from '../api/refs.js';
import { hasLabels } from '../api/selectors.js';
import { timestamp } from '../api/text.js';
import { budgets, livePodsUnder } from '../cache/budgets.js';
import { isService, type Pod } from '../cache/pod.js';
import type { Slimmer } from '../cache/slim.js';
import { matchesNode, toleratesNode } from '../fit/node-fit.js';
import type { Action, Mark, Notice } from '../framework/actions.js';
import type { Reconciler, View } from '../framework/plugin.js';
import { feedsOf, type Feed } from '../kube/sources.js';
import { reconcilersOf } from '../planner/parts.js';
import { viewOf, type Basis } from '../planner/view.js';
import { lineageOf, type Lineage } from './controllers.js';
import { withLabelKeysMerged } from './label-keys.js';
import type { Workload } from './workloads.js';

/** What admission would make of a pod: defaults, its priority, the work of webhooks. */
export type Admit = (pod: RawPod, origin: Workload) => Promise<RawPod>;

interface Stored {
  readonly kind: string;
  readonly raw: Manifest & { readonly status?: RawPod['status'] };
  /** The manifest that it comes from. Undefined for an object of the cluster. */
  readonly origin: Workload | undefined;
}

/** Reconcilers settle within a few rounds. The bound is for one that would retry for ever. */
const MOST_ROUNDS = 10;

export class Rehearsal {
  /** The UIDs of the Jobs that Berth would make. */
  readonly tasks = new Set<string>();
  /** The workloads for which Berth would make a server or a task. */
  readonly served = new Set<Workload>();
  /** The Events that Berth would write. */
  readonly notices: Notice[] = [];
  /** The spec of the claims that each ResourceClaimTemplate makes. */
  private readonly claimSpecs = new Map<string, unknown>();
  private readonly objects = new Map<string, Stored>();
  private readonly feeds: readonly Feed[];
  private readonly dirty = new Map<Reconciler, Set<string>>();
  private serial = 0;

  /** It changes the cluster of `basis`. */
  constructor(
    private readonly basis: Basis,
    private readonly slimmer: Slimmer,
    private readonly now: number,
    private readonly admit: Admit,
  ) {
    const { cluster, plugins } = basis;
    this.feeds = feedsOf(cluster, slimmer, plugins);
    for (const reconciler of reconcilersOf(plugins)) this.dirty.set(reconciler, new Set());
    cluster.subscribe((change) => {
      for (const [reconciler, keys] of this.dirty) for (const key of reconciler.keys(change, cluster)) keys.add(key);
    });
  }

  get view(): View {
    return viewOf(this.basis, this.now);
  }

  /** The pods that the manifests have led to, oldest first. */
  pods(): { readonly pod: Pod; readonly origin: Workload }[] {
    return [...this.objects].flatMap(([uid, { origin }]) => {
      const pod = this.basis.cluster.pods.get(uid);
      return pod && origin ? { pod, origin } : [];
    });
  }

  /** With no cluster to ask, an absent claim or device class proves nothing. */
  withoutOptionalKinds(): void {
    for (const { sink } of this.feeds) sink.unavailable?.();
  }

  /** Lets reconcilers read an object, or write to it, that the cache does not have in full. */
  know(kind: string, raw: Manifest): void {
    this.objects.set(raw.metadata.uid ?? `known-${++this.serial}`, { kind, raw, origin: undefined });
  }

  create<T extends Manifest>(kind: string, namespace: string, object: T, origin?: Workload, uid?: string): T {
    const serial = ++this.serial;
    // A millisecond apart, so that they queue in the order of the files.
    const creationTimestamp = new Date(this.now + serial).toISOString();
    const metadata = {
      ...object.metadata,
      namespace,
      uid: uid ?? `new-${serial}`,
      resourceVersion: '1',
      creationTimestamp,
    };
    const { spec } = object as { spec?: { spec?: unknown } };
    if (kind === 'ResourceClaimTemplate')
      this.claimSpecs.set(keyOf({ namespace, name: metadata.name ?? '' }), spec?.spec);
    // A Job starts at once, and its own deadline counts from then.
    const started = kind === 'Job' ? { startTime: timestamp(this.now) } : undefined;
    const raw = {
      ...object,
      ...(kind === 'Pod' && withLabelKeysMerged(object as Manifest as RawPod)),
      metadata,
      status: kind === 'Pod' ? this.makeClaims({ metadata, spec } as RawPod) : started,
    };
    this.store({ kind, raw, origin });
    return raw;
  }

  /** As the controller manager does for a new pod. Returns the status that names the claims. */
  private makeClaims({ metadata: { namespace = '', name: pod = '' }, spec }: RawPod): RawPod['status'] {
    const resourceClaimStatuses = spec.resourceClaims?.flatMap(({ name, resourceClaimTemplateName = '' }) => {
      const made = this.claimSpecs.get(keyOf({ namespace, name: resourceClaimTemplateName }));
      if (made === undefined) return [];
      const resourceClaimName = `${pod}-${name}`;
      this.create('ResourceClaim', namespace, { metadata: { name: resourceClaimName }, spec: made });
      return { name, resourceClaimName };
    });
    return { resourceClaimStatuses };
  }

  /** Creates the workload and what lies between it and its pods. Returns a function that makes its pod of that number. */
  launch(workload: Workload, lineage: Lineage, admitted: Template): (index: number) => void {
    const { namespace } = workload;
    for (const owner of lineage.owners) this.create(owner.kind, namespace, owner, workload, owner.metadata.uid);
    return (index) => this.create('Pod', namespace, lineage.podAt(index, admitted), workload);
  }

  /** Puts a DaemonSet's pod on each node that suits it. They are no part of the question, but bear on the pods that are. */
  launchDaemons({ namespace }: Workload, lineage: Lineage): void {
    const { needs, nodeName: only } = this.slimmer.pod(lineage.podAt(0, lineage.shared));
    for (const [index, node] of [...this.basis.cluster.nodes.values()].entries()) {
      if (node.name !== (only ?? node.name) || !matchesNode(needs, node) || !toleratesNode(needs, node)) continue;
      const { metadata, spec } = lineage.podAt(index, lineage.shared);
      this.create('Pod', namespace, { metadata, spec: { ...spec, nodeName: node.name } });
    }
  }

  /** Runs the reconcilers until they have nothing more to do. */
  async settle(): Promise<void> {
    for (let round = 0; round < MOST_ROUNDS; round++) {
      for (const [reconciler, keys] of this.dirty) {
        for (const key of [...keys]) {
          keys.delete(key);
          await this.perform(reconciler.reconcile(key, this.view).actions);
        }
      }
    }
  }

  /** Has each disruption budget count the new pods that it covers. */
  countForBudgets(): void {
    const { cluster } = this.basis;
    for (const budget of [...budgets(cluster).values()]) {
      // Any other limit needs the number of replicas that the pods' workloads want, and a Job has none.
      const countsAll = typeof budget.minAvailable === 'number';
      const covered = livePodsUnder(budget, cluster).filter((pod) => countsAll || isService(pod));
      if (covered.length > budget.expected) budgets(cluster).set({ ...budget, expected: covered.length });
    }
  }

  /** Lets every task succeed. */
  finishTasks(): void {
    for (const { pod } of this.pods())
      if (this.tasks.has(pod.controller?.uid ?? '')) this.basis.cluster.pods.remove(pod);
    const conditions = [{ type: 'Complete', status: 'True', lastTransitionTime: timestamp(this.now) }];
    for (const uid of this.tasks) this.mark(uid, { conditions });
  }

  private store(stored: Stored): void {
    const { kind, raw } = stored;
    this.objects.set(raw.metadata.uid ?? '', stored);
    for (const { query, sink } of this.feeds.filter((feed) => feed.kind === kind)) {
      // Berth's watches select by the presence of one label, if at all.
      if (query.labelSelector !== undefined && raw.metadata.labels?.[query.labelSelector] === undefined) continue;
      const table = sink as { slim(raw: unknown): unknown; set(object: unknown): void };
      const slim = table.slim({ ...raw, metadata: { ...raw.metadata, resourceVersion: `${++this.serial}` } });
      if (slim !== undefined) table.set(slim);
    }
  }

  private async perform(actions: readonly Action[]): Promise<void> {
    // Matching chains one action to the next, for thousands of pods.
    const stack = actions.toReversed();
    for (let action = stack.pop(); action; action = stack.pop())
      stack.push(...(await this.outcomeOf(action)).toReversed());
  }

  private async outcomeOf(action: Action): Promise<readonly Action[]> {
    if (action.kind === 'mark') {
      if (!action.dryRun) this.mark(action.target.uid, action);
      return action.done?.() ?? [];
    } else if (action.kind === 'create') {
      const created = await this.createFor(action.ref.kind, action.manifest as Manifest);
      return created ? action.created(created) : [];
    } else if (action.kind === 'read' || action.kind === 'list') {
      const { kind, namespace, name } = action.ref;
      const [key = '', value = ''] = action.kind === 'list' ? (action.labelSelector?.split('=') ?? []) : [];
      const found = [...this.objects.values()]
        .filter((each) => each.kind === kind && each.raw.metadata.namespace === namespace)
        .map(({ raw }) => raw)
        .filter(({ metadata }) => !key || hasLabels(metadata.labels ?? {}, { [key]: value }));
      return action.kind === 'list'
        ? action.next(found)
        : action.next(found.find(({ metadata }) => metadata.name === name));
    } else if (action.kind === 'read-events') return action.next([]);
    if (action.kind === 'event') this.notices.push(action);
    return [];
  }

  /** What Berth would make for an object of the cluster is no part of the question. */
  private async createFor(kind: Kind, manifest: Manifest): Promise<Manifest | undefined> {
    const origin = this.objects.get(manifest.metadata.ownerReferences?.[0]?.uid ?? '')?.origin;
    if (!origin) return undefined;
    const { namespace } = origin;
    this.served.add(origin);
    if (kind === 'Pod') return this.create(kind, namespace, await this.admit(manifest as RawPod, origin), origin);
    const job = this.create(kind, namespace, manifest as RawWorkload, origin);
    const lineage = lineageOf({ ...job, kind }, job.spec.template, this.now);
    const pod = lineage.podAt(0, lineage.shared);
    this.tasks.add(job.metadata.uid ?? '');
    this.create('Pod', namespace, await this.admit(pod, origin), origin);
    return job;
  }

  private mark(uid: string, { annotations, conditions = [] }: Pick<Mark, 'annotations' | 'conditions'>): void {
    const stored = this.objects.get(uid);
    if (!stored || (!annotations && conditions.length === 0)) return;
    const { metadata, status } = stored.raw;
    const merged = Object.entries({ ...metadata.annotations, ...annotations });
    const kept = status?.conditions?.filter(({ type }) => !conditions.some((each) => each.type === type)) ?? [];
    const raw = {
      ...stored.raw,
      metadata: {
        ...metadata,
        annotations: Object.fromEntries(merged.flatMap(([key, value]) => (value === null ? [] : [[key, value]]))),
      },
      status: { ...status, conditions: [...kept, ...conditions] },
    };
    this.store({ ...stored, raw });
  }
}
