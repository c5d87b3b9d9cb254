import { setTimeout as sleep } from 'node:timers/promises';
import { Refusal, type BindRequest, type FilterResult, type Hooks, type Preemption } from '../api/hooks.js';
import type { RawPod } from '../api/manifest.js';
import { keyOf, pathOf } from '../api/refs.js';
import {
  CHOICE_MS,
  GAP_MS,
  GROUPS_WAITING,
  NOMINATION_LAG_MS,
  PARKED_SWEEP_MS,
  PREEMPT_MS,
  SERVE,
  VOLUME_MS,
  YOUNG_MS,
} from '../api/timing.js';
import { backlogOf } from '../cache/backlog.js';
import type { Assignment } from '../cache/cluster.js';
import { isAsNew } from '../cache/objects.js';
import { hasData, type Pod } from '../cache/pod.js';
import type { Slimmer } from '../cache/slim.js';
import type { Executor } from '../controller/executor.js';
import type { Runtime } from '../controller/runtime.js';
import { hasUnboundVolume } from '../fit/volumes.js';
import { finish } from '../framework/work.js';
import { bindingAnnotations, preFilter, scorerOf } from '../planner/filter.js';
import { isArranged, reasonOf } from '../planner/pod-group.js';
import { WEAK_POINTS } from '../planner/ranking.js';
import { allowsPreemption, sortRejected } from '../queue/decision.js';
import { bindGuarded, failureOf, postBinding, type Binder } from './binding.js';
import { CacheWait } from './cache-wait.js';
import { ClaimSweeper } from './claim-sweeper.js';
import { Claims } from './claims.js';
import { Nominations } from './compat/nominations.js';
import { Pacing } from './compat/pacing.js';
import { isSample, Rejections } from './compat/sampling.js';
import { Cycle, type Result } from './cycle.js';
import { Parked } from './parked.js';
import { Permits } from './permits.js';
import { Queue } from './queue.js';
import { once, whilePassing } from './repeat.js';
import type { Plan } from './state.js';
import { nodeOf, planOf, Store, type Entry } from './store.js';
import { sparingJobs } from './victims.js';
import { Waves } from './waves.js';
import { Writer } from './writer.js';

/** Answers kube-scheduler's four calls. It runs in whichever replica is called. */
export class Scheduler implements Hooks {
  private readonly store: Store;
  private readonly queue: Queue;
  private readonly cycle: Cycle;
  private readonly parked: Parked;
  private readonly permits: Permits;
  private readonly sweeper: ClaimSweeper;
  private readonly binder: Binder;
  private readonly cacheWait: CacheWait;
  private readonly rejections: Rejections;
  private readonly pacing: Pacing;
  private readonly waves = new Waves();
  private freshAt: number;
  /** The pod for which kube-scheduler is choosing among contested nodes. */
  private choice: { readonly uid: string; readonly known: Promise<void>; readonly settle: () => void } | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly slimmer: Slimmer,
    private readonly executor: Executor,
  ) {
    const writer = new Writer(runtime, executor);
    const store = (this.store = new Store(runtime, writer));
    const claims = new Claims(runtime);
    this.queue = new Queue(runtime, store, writer);
    this.cycle = new Cycle(store, this.queue);
    this.parked = new Parked(runtime, store, this.queue, writer);
    this.permits = new Permits(runtime, store, writer);
    this.sweeper = new ClaimSweeper(runtime, store, claims);
    this.binder = { api: runtime.api, claims, isFresh: () => runtime.isFresh() };
    this.cacheWait = new CacheWait(runtime.cluster);
    this.rejections = new Rejections(runtime.cluster);
    this.pacing = new Pacing(runtime, store, this.cacheWait);
    this.freshAt = runtime.now();
    new Nominations(runtime, store, writer);
  }

  /** Call often. It makes up for whatever was passed over while this replica could not act. */
  tick(): void {
    if (this.runtime.isFresh()) this.freshAt = this.runtime.now();
    this.parked.request(PARKED_SWEEP_MS);
    this.queue.request(PARKED_SWEEP_MS);
    this.sweeper.tick();
  }

  /** Call it when kube-scheduler connects after a time without a connection, as one that was restarted does. */
  reconnected(): void {
    this.store.reconnected();
  }

  async filter(raw: RawPod, offered: readonly string[]): Promise<FilterResult> {
    const { runtime, store } = this;
    const pod = this.podOf(raw);
    // An extender serves every profile of its kube-scheduler.
    if (!pod.ours) return { kind: 'pass', nodes: offered };
    this.requireFresh();
    const entry = store.called(pod);
    await this.catchUp(entry);
    const unboundVolume = hasUnboundVolume(entry.pod, runtime.cluster);
    store.dispatch(entry, { type: 'tried', nodes: offered, unboundVolume });
    const patience = unboundVolume ? VOLUME_MS : runtime.config.placement.offerTimeout;
    const answer = await this.cycle.run(entry, offered, (result) => this.answer(entry, offered, result, patience));
    await this.pacing.hold(entry, answer);
    return answer;
  }

  prioritize(raw: RawPod, nodes: readonly string[]): number[] {
    const pod = this.podOf(raw);
    const view = this.store.view();
    const score = pod.ours ? scorerOf(pod, view) : undefined;
    if (!score) return [];
    const scores = nodes.map((name) => {
      const info = view.nodeInfo(name);
      return info ? score(info) : 0;
    });
    // kube-scheduler chooses for a GPU job only if it has preferences. It takes whole numbers, too coarse for packing.
    const best = scores.reduce((a, b) => Math.max(a, b), -Infinity);
    return scores.map((each) => (pod.takesSlot ? WEAK_POINTS * Number(each === best) : Math.round(Math.max(0, each))));
  }

  async bind(request: BindRequest, closed: AbortSignal): Promise<void> {
    const { runtime, store } = this;
    const { uid, node } = request;
    await this.waitForWave(request, closed);
    const pod = await this.podToBind(request);
    if (!pod.ours) return postBinding(request, runtime.api);
    this.requireFresh();
    const entry = store.called(pod);
    const contested = await this.cycle.run(entry, [node], async ({ decision, standing, plan }) => {
      if (this.choice?.uid === uid) this.choice.settle();
      if (decision.kind === 'reject') throw new Refusal(reasonOf(standing, entry.answer?.blocker));
      await this.permits.wait(entry, node, plan, closed);
      return decision.kind === 'assign';
    });
    try {
      const annotations = bindingAnnotations(entry.pod, store.view());
      const isInGroup = (planOf(entry)?.members.length ?? 1) > 1;
      const repeat = isInGroup ? whilePassing(() => !closed.aborted && !runtime.signal.aborted) : once;
      if (contested || isInGroup) await bindGuarded(entry.pod, node, annotations, this.binder, repeat);
      else await postBinding(request, runtime.api, { annotations });
    } catch (error) {
      // A later call for the same pod may have taken over.
      const { phase } = entry.state;
      if (phase.name === 'Binding' && phase.node === node) store.dispatch(entry, failureOf(error, 'its Binding'));
      throw error;
    }
    store.dispatch(entry, { type: 'bound' });
    for (const { metrics } of runtime.plugins) runtime.metrics.record(metrics?.postBind?.(pod, runtime.now()));
    runtime.log.debug({ pod: keyOf(pod), node }, 'bound a pod');
  }

  async preempt(raw: RawPod, candidates: readonly Preemption[]): Promise<Preemption[]> {
    const { runtime, store } = this;
    const pod = this.podOf(raw);
    if (!pod.ours) return [...candidates];
    // A vetoed pod is not tried again until the cluster changes, so a short gap in the view is sat out.
    while (!runtime.isFresh() && runtime.now() < this.freshAt + GAP_MS) await sleep(SERVE.tickMs);
    const state = store.get(pod.uid)?.state;
    // A pod that Berth is about to wake for a node outside the sample needs no victims.
    if (!runtime.isFresh() || (state?.rejectedAt !== undefined && state.phase.name === 'Nominated')) return [];
    const [view, deadline] = [store.view(), performance.now() + PREEMPT_MS];
    const allowed = candidates.filter(
      (each) => performance.now() < deadline && finish(allowsPreemption(pod, each, view)),
    );
    return sparingJobs(allowed, runtime, this.executor);
  }

  /** `patience` is how long the pod keeps its node if no bind call comes. */
  private async answer(
    entry: Entry,
    offered: readonly string[],
    { decision, standing, plan }: Result,
    patience: number,
  ): Promise<FilterResult> {
    const { runtime, store } = this;
    const { pod } = entry;
    if (decision.kind === 'choice') {
      const [node, own] = [nodeOf(entry.state.phase), planOf(entry)];
      const keeps = decision.contested && node !== undefined && own;
      store.dispatch(entry, keeps ? { type: 'passed', node, plan: own, patience } : { type: 'passed-freely' });
      if (decision.contested) this.expectChoice(pod.uid);
      return { kind: 'pass', nodes: decision.nodes };
    }
    if (decision.kind === 'assign') {
      const [{ node }, ...others] = decision.assignments;
      store.dispatch(entry, { type: 'passed', node, plan, patience });
      if (isSample(offered.length))
        await this.nominateAhead(isArranged(standing.group) ? others : others.filter((other) => other.node === node));
      return { kind: 'pass', nodes: [node] };
    }
    const reason = reasonOf(standing, entry.answer?.blocker);
    store.dispatch(entry, { type: 'rejected', reason });
    const staysParked = isSample(offered.length) && runtime.cluster.nodeOf(pod.uid) === undefined;
    if (!staysParked) return { kind: 'reject', reason, resolvable: [], unresolvable: offered };
    return { kind: 'reject', reason, ...sortRejected(standing, this.rejections.nodesToName(entry, pod, offered)) };
  }

  /** The newer of the pod in the call and the one that Berth knows. */
  private podOf(raw: RawPod): Pod {
    const { uid = '', resourceVersion = '' } = raw.metadata;
    const known = this.store.get(uid)?.pod ?? this.runtime.cluster.pods.get(uid);
    return known && isAsNew(known.version, resourceVersion) ? known : this.slim(raw);
  }

  private slim(raw: RawPod): Pod {
    const pod = this.slimmer.pod(raw);
    return this.runtime.cluster.pods.amend?.(pod) ?? pod;
  }

  /** A pod waits only if its node is kept for it already, and neither its group nor the next filter call needs its bind call. */
  private async waitForWave({ uid, node }: BindRequest, closed: AbortSignal): Promise<void> {
    const { cluster, config, signal } = this.runtime;
    const entry = this.store.get(uid);
    const phase = entry?.state.phase;
    const isKeptAlone = phase?.name === 'Assumed' && phase.node === node && phase.plan.members.length === 1;
    // kube-scheduler keeps only two idle connections. With TLS, a handshake for each of the others would undo the gain.
    if (!entry || !isKeptAlone || this.choice?.uid === uid || config.tls.certFile) return;
    await this.waves.join(backlogOf(cluster));
    if (!signal.aborted && !closed.aborted) return;
    const reason = signal.aborted ? 'Berth is stopping' : 'kube-scheduler stopped waiting';
    // A later call for the same pod may have taken over.
    if (entry.state.phase === phase) this.store.dispatch(entry, { type: 'released', reason });
    throw new Refusal(reason);
  }

  /** A bind call carries no pod. */
  private async podToBind({ uid, namespace, name }: BindRequest): Promise<Pod> {
    const known = this.store.get(uid)?.pod ?? this.runtime.cluster.pods.get(uid);
    if (known?.namespace === namespace && known.name === name) return known;
    const raw = await this.runtime.api.find<RawPod>(pathOf({ kind: 'Pod', namespace, name }));
    if (raw?.metadata.uid !== uid) throw new Refusal(`there is no pod ${namespace}/${name} with the UID ${uid}`);
    return this.slim(raw);
  }

  /** Where the answer depends on other pods, gives the cache a moment to show what kube-scheduler has seen of them. */
  private async catchUp(entry: Entry): Promise<void> {
    const { cluster, plugins } = this.runtime;
    const { pod } = entry;
    if (!pod.takesSlot && !hasData(pod) && !plugins.some((plugin) => plugin.inputs?.otherPods?.(pod, this.runtime)))
      return;
    await this.choice?.known;
    await this.cacheWait.until(() => isAsNew(cluster.pods.get(pod.uid)?.version ?? '', pod.version));
    // A parked pod is retried on every event, so a wait that is about to end is cheaper to sit out here.
    const waitsBriefly = (): boolean => {
      const verdict = preFilter(entry.pod, this.store.view());
      return verdict.kind === 'wait' && verdict.brief === true;
    };
    if (hasData(pod) && this.runtime.now() < pod.created + YOUNG_MS) await this.cacheWait.until(() => !waitsBriefly());
  }

  /** Holds the call until kube-scheduler can have seen the nominations, since it may try one of these members next. */
  private async nominateAhead(assignments: readonly Assignment[]): Promise<void> {
    const coming = this.queue.nominateAhead(assignments);
    if (coming.length === 0 || this.areMembersFarBehind()) return;
    await this.cacheWait.until(() => coming.every(({ pod }) => this.runtime.cluster.pods.get(pod.uid) !== pod));
    await sleep(NOMINATION_LAG_MS);
  }

  /**
   * A member that kube-scheduler tries next must have its nomination by then. But if several groups already wait for
   * a member, as in a backlog, the next pod is unlikely to be one, and the write can land while other pods are tried.
   */
  private areMembersFarBehind(): boolean {
    const waiting = new Set<Plan>();
    for (const { state } of this.store.withNode) {
      if (state.phase.name === 'Nominated' && state.phase.plan.members.length > 1) waiting.add(state.phase.plan);
      if (waiting.size > GROUPS_WAITING) return true;
    }
    return false;
  }

  private expectChoice(uid: string): void {
    let settle = (): void => undefined;
    const known = new Promise<void>((resolve) => (settle = resolve));
    this.runtime.timers.set(`choice ${uid}`, CHOICE_MS, settle);
    this.choice = { uid, known, settle };
  }

  private requireFresh(): void {
    if (!this.runtime.isFresh()) throw new Refusal('its view of the cluster is not up to date, so its pods wait');
  }
}
