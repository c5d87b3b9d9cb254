import { messageOf } from '../api/errors.js';
import { errorFields } from '../api/failures.js';
import { keyOf } from '../api/refs.js';
import { EVICTOR } from '../api/timing.js';
import { isAlive, type Pod } from '../cache/pod.js';
import { warn } from '../framework/actions.js';
import type { Eviction, Finder, Finding, Remedy, View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { findersOf } from '../planner/parts.js';
import { viewOf } from '../planner/view.js';
import { attemptEviction, type Outcome } from './eviction.js';
import { isOutdated, type Executor } from './executor.js';
import type { Onset } from './limits.js';
import { mayEvict, type Runtime } from './runtime.js';
import { Pass, type RunInSlices } from './timers.js';

/** The extension point that a finding comes from. Only a violation has a grace, and counts against its workload. */
type Origin = Finder['kind'];

/** A fault that the evictor is following. */
interface Case extends Onset {
  reason: string;
  readonly origin: Origin;
  notBefore: number;
  judgedAt: number;
  refusals: number;
  /** Set when it was found to have no cure. It is judged again only when this says that something has changed. */
  incurable: ({ readonly revision: number; readonly finding: Finding } & Remedy) | undefined;
  outcome: Outcome | 'error' | undefined;
  /** In a dry run, the pods that would be gone by now. */
  pretended: readonly Pod[];
}

/** Makes every eviction. Plugins find the faults and plan the cures; this decides whether and when. */
export class Evictor {
  private readonly cases = new Map<string, Case>();
  /** Evicted pods that the cache still shows alive. Nothing more is planned until it has caught up. */
  private readonly unseen = new Set<string>();
  private readonly pass: Pass;
  /** Grows with each change to the cluster and with each sweep, since some cures come with time alone. */
  private revision = 0;
  private watching = false;
  private sweptAt = 0;
  private balanceAt = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly executor: Executor,
  ) {
    this.pass = new Pass('evictor', (inSlices) => this.run(inSlices), runtime.timers, EVICTOR.restMs);
    runtime.cluster.subscribe(() => {
      this.revision++;
      this.pass.request();
    });
    runtime.metrics.onScrape(() => {
      const cases = [...this.cases.values()];
      for (const reason of findersOf(runtime.plugins).flatMap(({ reasons = [] }) => reasons))
        runtime.metrics.violations.set({ reason }, cases.filter((c) => c.reason === reason).length);
    });
  }

  /** Call often. */
  tick(): void {
    if (this.watching === mayEvict(this.runtime) && performance.now() < this.sweptAt + EVICTOR.sweepMs) return;
    this.sweptAt = performance.now();
    this.revision++;
    this.pass.request();
  }

  private async run(inSlices: RunInSlices): Promise<void> {
    const { runtime } = this;
    if (!mayEvict(runtime)) {
      this.watching = false;
      // Grace starts again, since the violation may have been cured and have come back unseen.
      this.cases.clear();
      return;
    }
    for (const [finding, known] of await inSlices(this.find())) {
      if (this.isBehind() || !mayEvict(runtime)) return;
      const notBefore = Math.max(
        known.notBefore,
        finding.notBefore ?? 0,
        known.origin === 'balance' ? this.balanceAt : 0,
      );
      if (runtime.now() < notBefore) this.pass.request(notBefore - runtime.now());
      else if (!this.isIncurable(finding, known)) await this.treat(finding, known, inSlices);
    }
  }

  private isIncurable({ pod, stamp }: Finding, { incurable }: Case): boolean {
    const now = this.runtime.now();
    if (!incurable || now >= (incurable.recheckAt ?? Infinity)) return false;
    if (incurable.recheckAt !== undefined) this.pass.request(incurable.recheckAt - now);
    if (incurable.revision === this.revision) return true;
    const { finding, unfit } = incurable;
    if (!unfit) return false;
    if (now >= unfit.restUntil)
      return finding.pod === pod && finding.stamp === stamp && unfit.holds(viewOf(this.runtime, now), now);
    // What has changed during the rest is looked at as soon as it is over.
    this.pass.request(unfit.restUntil - now);
    return true;
  }

  private isBehind(): boolean {
    for (const uid of this.unseen) {
      const pod = this.runtime.cluster.pods.get(uid);
      if (!pod || !isAlive(pod)) this.unseen.delete(uid);
    }
    return this.unseen.size > 0;
  }

  /** What the plugins find now, each with its case. Findings of `balance` come last, the longest unjudged first. */
  private *find(): Work<[Finding, Case][]> {
    const { runtime } = this;
    const view = viewOf(runtime, runtime.now());
    const found: [Finding, Origin][] = [];
    for (const finder of findersOf(runtime.plugins))
      for (const each of yield* finder.find(view)) found.push([each, finder.kind]);
    const current = new Set(found.map(([{ key }]) => key));
    for (const [key, { origin, since }] of this.cases) {
      if (current.has(key)) continue;
      this.cases.delete(key);
      if (origin === 'violations') runtime.metrics.repair.observe((view.now - since) / 1000);
    }
    const inherited = !this.watching;
    this.watching = true;
    const cases = found.map(([finding, origin]): [Finding, Case] => {
      const { key, reason } = finding;
      const notBefore = view.now + (origin === 'violations' ? runtime.config.evictor.grace : 0);
      const opened = {
        since: view.now,
        inherited,
        origin,
        notBefore,
        judgedAt: 0,
        refusals: 0,
        incurable: undefined,
        outcome: undefined,
        pretended: [],
      };
      const known: Case = Object.assign(this.cases.get(key) ?? opened, { reason });
      this.cases.set(key, known);
      return [finding, known];
    });
    const turn = ({ origin, judgedAt }: Case): number => (origin === 'balance' ? judgedAt : -1);
    return cases.sort(([, a], [, b]) => turn(a) - turn(b));
  }

  private async treat(finding: Finding, known: Case, inSlices: RunInSlices): Promise<void> {
    const { runtime } = this;
    const { revision } = this;
    let verdict: Remedy = {};
    let outcome: Case['outcome'];
    let isForeign = false;
    let { reason } = finding;
    known.pretended = [];
    known.judgedAt = runtime.now();
    try {
      const { actions = [], evictions = [], ...rest } = await inSlices(finding.remedy(this.view()));
      verdict = rest;
      await this.executor.perform(actions, () => mayEvict(runtime));
      for (const eviction of evictions) {
        isForeign = eviction.victims.some(({ namespace }) => namespace !== finding.pod.namespace);
        reason = eviction.reason ?? finding.reason;
        outcome = await this.attempt(finding, known, eviction, inSlices);
        if (outcome === 'dry-run') known.pretended = eviction.victims;
        if (outcome !== 'budget' && outcome !== 'limited') break;
      }
    } catch (error) {
      outcome = isOutdated(error) ? 'outdated' : 'error';
      if (outcome === 'error') {
        runtime.log.warn({ pod: keyOf(finding.pod), ...errorFields(error) }, 'cannot evict');
        // The error, such as an admission policy's refusal, names the victim, so another namespace must not read it.
        const words = isForeign ? "it is in another namespace, and Berth's log has the cause" : messageOf(error);
        await this.executor.perform([warn(finding.pod, 'EvictionBlocked', `An eviction failed: ${words}`)]);
      }
    }
    // `attempt` counts each evicted pod. Any other outcome counts once, however often it is repeated.
    if (outcome && outcome !== known.outcome && outcome !== 'evicted' && outcome !== 'outdated') {
      runtime.metrics.evictions.inc({ reason, result: outcome });
    }
    const refused = outcome !== undefined && outcome !== 'evicted' && outcome !== 'outdated';
    if (known.origin === 'balance')
      this.balanceAt =
        runtime.now() + Math.min((runtime.now() - known.judgedAt) * EVICTOR.balanceRestFactor, EVICTOR.sweepMs);
    known.outcome = outcome;
    known.refusals = refused ? known.refusals + 1 : 0;
    known.incurable = outcome === undefined ? { revision, finding, ...verdict } : undefined;
    known.notBefore =
      runtime.now() +
      (refused ? Math.min(EVICTOR.retryStepMs * known.refusals, EVICTOR.longestRetryMs) : EVICTOR.recheckMs);
    if (outcome !== undefined) this.pass.request(known.notBefore - runtime.now());
    else if (verdict.recheckAt !== undefined) this.pass.request(verdict.recheckAt - runtime.now());
  }

  private attempt(finding: Finding, known: Case, eviction: Eviction, inSlices: RunInSlices): Promise<Outcome> {
    const uids = ({ victims }: Eviction): string => victims.map(({ uid }) => uid).join();
    const attempt = {
      finding,
      eviction,
      onset: known.origin === 'violations' ? known : undefined,
      stillWanted: async () =>
        (await inSlices(finding.remedy(this.view()))).evictions?.some((other) => uids(other) === uids(eviction)) ??
        false,
      evicted: ({ uid }: Pod) => {
        this.unseen.add(uid);
        this.runtime.metrics.evictions.inc({ reason: eviction.reason ?? finding.reason, result: 'evicted' });
      },
    };
    return attemptEviction(attempt, this.runtime, this.executor);
  }

  private view(): View {
    const view = viewOf(this.runtime, this.runtime.now());
    for (const { pretended } of this.cases.values()) for (const pod of pretended) view.forget(pod);
    return view;
  }
}
