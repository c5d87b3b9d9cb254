// A cluster in memory with a clock of its own. The queue, the plugins and the evictor's limits are the real ones. This
// stands in only for the API server, and for a kube-scheduler that takes no time. A pod is gone the moment that it ends,
// and a gang's pods come and go together, so the room that is kept for a few seconds around those events is never kept.

import { SIGNATURE } from '../api/hooks.js';
import type { Labels, RawCondition, RawPod } from '../api/manifest.js';
import type { Identity } from '../api/refs.js';
import { timestamp } from '../api/text.js';
import { EVICTOR } from '../api/timing.js';
import { Cluster } from '../cache/cluster.js';
import { LEDGER_LABEL, ledgerName, ledgerRecord } from '../cache/ledger.js';
import { slimNamespace } from '../cache/objects.js';
import type { Pod } from '../cache/pod.js';
import { Slimmer } from '../cache/slim.js';
import { Table } from '../cache/table.js';
import type { Config } from '../config/schema.js';
import { charge, EMPTY_LEDGER, spentLimit, startCooldowns } from '../controller/limits.js';
import { type Action } from '../framework/actions.js';
import type { Eviction, Finding, Plugin, Remedy, View } from '../framework/plugin.js';
import { finish } from '../framework/work.js';
import { clusterReconcilersOf, findersOf } from '../planner/parts.js';
import { SHORTLIST } from '../planner/planner.js';
import { signature } from '../planner/signature.js';
import { viewOf, type Basis } from '../planner/view.js';
import { decider, schedule } from '../queue/schedule.js';
import { Searches, type Answer } from '../queue/searches.js';
import { isExpedited } from '../queue/terms.js';
import { imaginePastUse } from '../queue/usage.js';
import type { Site } from './jobs.js';

/** Far more than the evictions for any one start. A fault must not make a replay hang. */
const MOST_IDLE_ROUNDS = 10_000;

/** Every waiting pod counts as tried by kube-scheduler, since Berth evicts only for such a pod. */
const TRIED: RawCondition = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: SIGNATURE };

export interface Observer {
  bound(pod: Pod, node: string): void;
  /** The pods are gone already. */
  evicted(victims: readonly Pod[], reason: string): void;
}

export class Playback implements Basis {
  readonly cluster = new Cluster();
  /** When time alone may next change a decision. */
  recheckAt = Infinity;
  private readonly slimmer: Slimmer;
  private readonly manifests = new Map<string, RawPod>();
  private readonly searches = new Searches('lasting');
  /** By the keys of the findings that had no cure. */
  private incurable = new Map<string, Remedy & Pick<Finding, 'stamp'>>();
  /** By signature. As in `berth serve`, a line is not asked about again while its answer holds. */
  private waitingLines = new Map<string, Answer>();
  private ledger = EMPTY_LEDGER;

  constructor(
    { nodes, namespaces }: Site,
    readonly config: Config,
    readonly plugins: readonly Plugin[],
    private clock: number,
    private readonly observer?: Observer,
  ) {
    this.slimmer = new Slimmer(config, plugins);
    this.slimmer.attachTo(this.cluster);
    for (const node of nodes) this.cluster.nodes.set(this.slimmer.node(node));
    for (const namespace of namespaces) this.cluster.namespaces.set(slimNamespace(namespace));
  }

  get now(): number {
    return this.clock;
  }

  /** Past use is added up here as the clock moves, in place of the record that the plugin `usage` would write. */
  set now(time: number) {
    imaginePastUse(viewOf(this, time), this.clock);
    this.clock = time;
  }

  get view(): View {
    return viewOf(this, this.now);
  }

  /** The manifest needs a UID. */
  submit({ metadata, spec }: RawPod): Pod {
    return this.put({
      metadata: { creationTimestamp: timestamp(this.now), ...metadata },
      spec: { ...spec, schedulerName: this.config.schedulerName },
      status: { conditions: [TRIED] },
    });
  }

  remove(uid: string): void {
    const pod = this.cluster.pods.get(uid);
    if (pod) this.cluster.pods.remove(pod);
    this.manifests.delete(uid);
  }

  /** Does all that Berth would do at this moment. */
  settle(): void {
    const { waiting } = this.cluster;
    let rounds = 0;
    do {
      const before = waiting.items.length;
      this.recheckAt = Infinity;
      this.place();
      rounds = waiting.items.length === before ? rounds + 1 : 0;
      if (rounds > MOST_IDLE_ROUNDS) throw new Error('the plugins go on changing their records, and no job starts');
    } while (this.evict() || this.reconcile());
  }

  private place(): void {
    if (this.cluster.waitingForSlot.items.length === 0) return;
    const { view } = this;
    const last = this.waitingLines;
    const waiting = (this.waitingLines = new Map<string, Answer>());
    const skip = (pod: Pod): Answer | undefined => {
      const answer = last.get(signature(pod));
      if (!answer?.unfit?.holds(view, view.now) || isExpedited(pod, this.cluster)) return undefined;
      waiting.set(signature(pod), answer);
      return answer;
    };
    for (const decision of schedule(view, { skip, decide: decider(this.searches, view, { shortlist: SHORTLIST }) })) {
      if (decision?.kind === 'start') for (const { pod, node } of decision.assignments) this.bind(pod, node);
      else if (decision?.answer.isForLine) waiting.set(signature(decision.group.lead), decision.answer);
    }
  }

  private bind({ uid }: Pod, nodeName: string): void {
    const raw = this.manifests.get(uid);
    if (!raw) return;
    const time = timestamp(this.now);
    const conditions = ['PodScheduled', 'Ready'].map((type) => ({ type, status: 'True', lastTransitionTime: time }));
    const status = { phase: 'Running', startTime: time, conditions: withConditions(raw, conditions) };
    const pod = this.put({ ...raw, spec: { ...raw.spec, nodeName }, status });
    this.observer?.bound(pod, nodeName);
  }

  /** Whether it has made an eviction, or kept room for one. It makes one at a time, like the evictor. */
  private evict(): boolean {
    const { view, now, config, incurable } = this;
    this.incurable = new Map();
    for (const finding of findersOf(this.plugins, 'preemptions').flatMap((finder) => finish(finder.find(view)))) {
      const last = incurable.get(finding.key);
      const stands =
        last && last.stamp === finding.stamp && now < (last.recheckAt ?? Infinity) && last.unfit?.holds(view, now);
      const remedy = stands ? last : finish(finding.remedy(view));
      this.incurable.set(finding.key, { ...remedy, stamp: finding.stamp });
      this.wakeAt(remedy.recheckAt);
      const marks = stands ? [] : (remedy.actions ?? []).filter(({ kind }) => kind === 'mark');
      for (const mark of marks) this.perform(mark);
      if (marks.length > 0) return true;
      const { evictions = [] } = config.evictor.dryRun ? {} : remedy;
      const eviction = evictions.find((each) => each.unlimited || !spentLimit(this.ledger, each, config.evictor, now));
      if (eviction) {
        this.carryOut(eviction, finding);
        return true;
      }
      if (evictions.length > 0) this.wakeAt(now + EVICTOR.longestRetryMs);
    }
    return false;
  }

  private carryOut(eviction: Eviction, finding: Finding): void {
    const { victims, unlimited, record = [] } = eviction;
    const { config, now } = this;
    for (const action of record) this.perform(action);
    this.ledger = startCooldowns(
      charge(this.ledger, unlimited ? [] : victims, undefined, config.evictor, now),
      eviction,
      now,
    );
    this.store(ledgerName(config), { [LEDGER_LABEL]: 'evictions' }, ledgerRecord.write(this.ledger));
    for (const { uid } of victims) this.remove(uid);
    this.observer?.evicted(victims, eviction.reason ?? finding.reason);
  }

  /** Whether a plugin has changed a pod, which can change who starts. */
  private reconcile(): boolean {
    let hasMarked = false;
    for (const reconciler of clusterReconcilersOf(this.plugins.filter(({ name }) => name !== 'usage'))) {
      const { actions, recheckAt } = finish(reconciler.reconcileAll(this.view, 0));
      this.wakeAt(recheckAt);
      for (const action of actions) this.perform(action);
      hasMarked ||= actions.some(({ kind }) => kind === 'mark');
    }
    return hasMarked;
  }

  private wakeAt(time = Infinity): void {
    if (time > this.now) this.recheckAt = Math.min(this.recheckAt, time);
  }

  /** Only records bear on the queue. */
  private perform(action: Action): void {
    if (action.kind === 'store') this.store(action.name, action.labels, action.annotations);
    const raw = action.kind === 'mark' && this.manifests.get(action.target.uid);
    if (!raw) return;
    const entries = Object.entries({ ...raw.metadata.annotations, ...action.annotations });
    const annotations = Object.fromEntries(entries.flatMap(([key, value]) => (value === null ? [] : [[key, value]])));
    const conditions = withConditions(raw, action.conditions ?? []);
    this.put({ ...raw, metadata: { ...raw.metadata, annotations }, status: { ...raw.status, conditions } });
  }

  private store(name: string, labels: Labels, annotations: Labels): void {
    const raw = { metadata: { name, uid: name, namespace: this.config.namespace, labels, annotations } };
    for (const source of this.plugins.flatMap(({ inputs }) => inputs?.watches ?? [])) {
      const object = source.kind === 'Lease' && (source.labelSelector ?? '') in labels && source.slim(raw as never);
      if (object) (source(this.cluster) as Table<Identity>).set(object as Identity);
    }
  }

  private put(raw: RawPod): Pod {
    const pod = this.slimmer.pod(raw);
    this.manifests.set(pod.uid, raw);
    this.cluster.pods.set(pod);
    return this.cluster.pods.get(pod.uid) ?? pod;
  }
}

function withConditions({ status }: RawPod, changed: readonly RawCondition[]): RawCondition[] {
  return [...(status?.conditions ?? []).filter(({ type }) => !changed.some((each) => each.type === type)), ...changed];
}
