import { messageOf } from '../api/errors.js';
import { isAlive, type Pod } from '../cache/pod.js';
import { keyOf } from '../api/refs.js';
import { warn } from '../framework/actions.js';
import { VIOLATIONS, type Eviction, type Finding, type View } from '../framework/plugin.js';
import { viewOf } from '../framework/view.js';
import { attemptEviction, type Outcome } from './eviction.js';
import { isOutdated, type Executor } from './executor.js';
import type { Onset } from './limits.js';
import { mayReconcile, type Runtime } from './runtime.js';
import { Ticker } from './ticker.js';

const SWEEP_MS = 10_000;
const RECHECK_MS = 250;
const LONGEST_RETRY_MS = 5000;

interface Case extends Onset {
  reason: Finding['reason'];
  notBefore: number;
  refusals: number;
  /** The count of changes when it was last found to have no cure. */
  examinedAt: number | undefined;
  outcome: Outcome | 'error' | undefined;
  /** In a dry run, the pods that would be gone by now. */
  pretended: readonly Pod[];
}

/** Makes every eviction. Rules find the faults and plan the cures; this decides whether and when. */
export class Evictor {
  private readonly cases = new Map<string, Case>();
  /** Evicted pods that the cache still shows alive. Nothing more is planned until it has caught up. */
  private readonly unseen = new Set<string>();
  private readonly ticker: Ticker;
  private changes = 0;
  private watching = false;
  private sweptAt = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly executor: Executor,
  ) {
    this.ticker = new Ticker('evictor', () => this.pass(), runtime, 50);
    runtime.cluster.subscribe(() => {
      this.changes++;
      this.ticker.poke();
    });
    runtime.metrics.onScrape(() => {
      const cases = [...this.cases.values()];
      for (const reason of VIOLATIONS)
        runtime.metrics.violations.set({ reason }, cases.filter((c) => c.reason === reason).length);
    });
  }

  /** Call often. */
  tick(): void {
    if (this.watching === mayReconcile(this.runtime) && performance.now() < this.sweptAt + SWEEP_MS) return;
    this.sweptAt = performance.now();
    this.changes++;
    this.ticker.poke();
  }

  private async pass(): Promise<void> {
    const { runtime } = this;
    if (!mayReconcile(runtime)) {
      this.watching = false;
      // Grace starts again, since the violation may have been cured and have come back unseen.
      this.cases.clear();
      return;
    }
    for (const [finding, known] of this.survey()) {
      if (this.isBehind() || !mayReconcile(runtime)) return;
      if (runtime.now() < known.notBefore) this.ticker.poke(known.notBefore - runtime.now());
      else if (known.examinedAt !== this.changes) await this.treat(finding, known);
    }
  }

  private isBehind(): boolean {
    for (const uid of this.unseen) {
      const pod = this.runtime.cluster.pods.get(uid);
      if (!pod || !isAlive(pod)) this.unseen.delete(uid);
    }
    return this.unseen.size > 0;
  }

  private survey(): [Finding, Case][] {
    const { cluster, config, metrics } = this.runtime;
    const view = viewOf(cluster, config, this.runtime.now());
    const findings = view.rules.flatMap((rule) => rule.findings?.(view) ?? []);
    const current = new Set(findings.map(({ key }) => key));
    for (const [key, { reason, since }] of this.cases) {
      if (current.has(key)) continue;
      this.cases.delete(key);
      if (reason !== 'preemption') metrics.repair.observe((view.now - since) / 1000);
    }
    const inherited = !this.watching;
    this.watching = true;
    return findings.map((finding) => {
      const { key, reason } = finding;
      const notBefore = view.now + (reason === 'preemption' ? 0 : config.evictor.grace);
      const opened = {
        since: view.now,
        inherited,
        notBefore,
        refusals: 0,
        examinedAt: undefined,
        outcome: undefined,
        pretended: [],
      };
      const known: Case = Object.assign(this.cases.get(key) ?? opened, { reason });
      this.cases.set(key, known);
      return [finding, known];
    });
  }

  private async treat(finding: Finding, known: Case): Promise<void> {
    const { runtime } = this;
    const examinedAt = this.changes;
    let outcome: Case['outcome'];
    known.pretended = [];
    try {
      const { actions = [], evictions = [] } = finding.remedy(this.view());
      await this.executor.perform(actions, () => mayReconcile(runtime));
      for (const eviction of evictions) {
        outcome = await this.attempt(finding, known, eviction);
        if (outcome === 'dry-run') known.pretended = eviction.victims;
        if (outcome !== 'budget' && outcome !== 'limited') break;
      }
    } catch (error) {
      outcome = isOutdated(error) ? 'outdated' : 'error';
      if (outcome === 'error') {
        runtime.log.warn({ pod: keyOf(finding.pod), error: messageOf(error) }, 'cannot evict');
        // An admission policy's refusal, say, is for the pod's owner to read.
        await this.executor.perform([warn(finding.pod, 'EvictionBlocked', `An eviction failed: ${messageOf(error)}`)]);
      }
    }
    // An eviction counts for each pod. Anything else counts once, however often it is tried.
    if (outcome && outcome !== known.outcome && outcome !== 'evicted' && outcome !== 'outdated') {
      runtime.metrics.evictions.inc({ reason: finding.reason, result: outcome });
    }
    const refused = outcome !== undefined && outcome !== 'evicted' && outcome !== 'outdated';
    known.outcome = outcome;
    known.refusals = refused ? known.refusals + 1 : 0;
    known.examinedAt = outcome === undefined ? examinedAt : undefined;
    known.notBefore = runtime.now() + (refused ? Math.min(1000 * known.refusals, LONGEST_RETRY_MS) : RECHECK_MS);
    if (outcome !== undefined) this.ticker.poke(known.notBefore - runtime.now());
  }

  private attempt(finding: Finding, known: Case, eviction: Eviction): Promise<Outcome> {
    const uids = ({ victims }: Eviction): string => victims.map(({ uid }) => uid).join();
    const attempt = {
      finding,
      eviction,
      onset: finding.reason === 'preemption' ? undefined : known,
      stillWanted: () =>
        finding.remedy(this.view()).evictions?.some((other) => uids(other) === uids(eviction)) ?? false,
      evicted: ({ uid }: Pod) => {
        this.unseen.add(uid);
        this.runtime.metrics.evictions.inc({ reason: finding.reason, result: 'evicted' });
      },
    };
    return attemptEviction(attempt, this.runtime, this.executor);
  }

  private view(): View {
    const view = viewOf(this.runtime.cluster, this.runtime.config, this.runtime.now());
    for (const { pretended } of this.cases.values()) for (const pod of pretended) view.unseat(pod);
    return view;
  }
}
