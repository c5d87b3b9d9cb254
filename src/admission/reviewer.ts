import { SIGNATURE } from '../api/hooks.js';
import type { RawPod } from '../api/manifest.js';
import type { Adoption } from '../api/review.js';
import { printable } from '../api/text.js';
import type { Pod } from '../cache/pod.js';
import { Slimmer } from '../cache/slim.js';
import type { View } from '../framework/plugin.js';
import { viewOf, type Basis } from '../framework/view.js';
import { draftOf, marksOf, warningsOf } from '../report/warnings.js';
import { adopted, isMirror, namespaceWarnings } from './adoption.js';
import { Arrivals } from './arrivals.js';
import { additions } from './patch.js';
import { applyPolicies } from './policies.js';
import { AS_IT_IS, type Review, type Verdict } from './wire.js';

/** The API server cuts warnings short when they pass 4,096 characters together. */
const MOST_WARNINGS = 8;
const LONGEST_WARNING = 500;

export interface Surroundings extends Basis {
  now(): number;
  isFresh(): boolean;
}

/** `changes` names the steps that changed the pod. */
interface Changed {
  readonly raw: RawPod;
  readonly changes: readonly string[];
}
export type Outcome = Verdict & Pick<Changed, 'changes'>;

const NOTHING: Outcome = { ...AS_IT_IS, changes: [] };

/** Decides what the webhook adds to an object and says of it. It does no I/O. */
export class Reviewer {
  /** Apart from the cache's, whose shared parts would be pushed out by pods that are never created. */
  private readonly slimmer: Slimmer;
  private readonly arrivals: Arrivals;
  /** The labels that mark a pod as made by Berth. */
  private readonly marks: readonly string[];

  constructor(private readonly surroundings: Surroundings) {
    const { config, plugins, cluster } = surroundings;
    this.slimmer = new Slimmer(config, plugins);
    this.arrivals = new Arrivals(cluster);
    this.marks = Object.keys(marksOf(plugins));
  }

  review({ kind, namespace, object, adoption, dryRun }: Review): Outcome {
    const { surroundings } = this;
    if (kind === 'Namespace') return { ...NOTHING, warnings: shown(namespaceWarnings(object.metadata.labels)) };
    if (namespace === 'kube-system' || namespace === surroundings.config.namespace) return NOTHING;
    const draft = draftOf(kind, object, namespace, surroundings);
    if (!draft || isMirror(draft.raw)) return NOTHING;
    const view = viewOf(surroundings, surroundings.now());
    const { raw, changes, skipped } = this.configured(draft.raw, adoption);
    const pod = this.read(raw);
    const mistakes = warningsOf({ pod, raw, owners: draft.owners }, view);
    const warnings = shown([...skipped, ...mistakes.map(({ message, fix }) => (fix ? `${message}; ${fix}` : message))]);
    // A workload is never changed, since that would start a rollout and differ from what its owner applied.
    if (kind !== 'Pod') return { ...NOTHING, warnings };
    // The plugins' mutations depend on the queue and the nodes. The steps before them go on while the view is stale.
    const last = pod.ours && surroundings.isFresh() ? this.mutated(raw, pod, dryRun, view) : { raw, changes: [] };
    return { patch: additions(draft.raw, last.raw), warnings, changes: [...changes, ...last.changes] };
  }

  private mutated(original: RawPod, pod: Pod, dryRun: boolean, view: View): Changed {
    const unseen = this.arrivals.unseen(view.now);
    const changes = [];
    let raw = original;
    for (const mutation of view.plugins.flatMap(({ admission }) => admission?.mutations ?? [])) {
      const next = mutation.apply({ raw, pod, unseen }, view) ?? raw;
      if (next !== raw) changes.push(mutation.name);
      raw = next;
    }
    if (!dryRun && pod.takesSlot) this.arrivals.expect(view.now);
    return { raw, changes };
  }

  /** Applies the policies and adoption. `skipped` says what a policy had to leave out. */
  private configured(original: RawPod, adoption: Adoption | undefined): Changed & { skipped: readonly string[] } {
    const { schedulerName, admission } = this.surroundings.config;
    if (this.marks.some((mark) => original.metadata.labels?.[mark] !== undefined))
      return { raw: original, skipped: [], changes: [] };
    const asOurs = (raw: RawPod): RawPod => (adoption ? adopted(raw, schedulerName) : raw);
    const problemsOf = (raw: RawPod): readonly string[] => this.read(asOurs(raw)).problems;
    const { raw: changed, warnings } = applyPolicies(original, admission.policies, schedulerName, problemsOf);
    const raw = adoption === 'gpu' && !this.read(changed).takesSlot ? changed : asOurs(changed);
    const changes = [changed !== original && 'policy', raw !== changed && 'adopt'].filter((name) => name !== false);
    return { raw, changes, skipped: warnings };
  }

  private read(raw: RawPod): Pod {
    const { surroundings } = this;
    const slim = this.slimmer.pod(raw);
    return surroundings.plugins.reduce(
      (pod, { admission }) => admission?.foresee?.(pod, raw, surroundings) ?? pod,
      surroundings.cluster.pods.amend?.(slim) ?? slim,
    );
  }
}

/** The API server drops a warning that has a control character. */
function shown(warnings: readonly string[]): string[] {
  return [...new Set(warnings)]
    .slice(0, MOST_WARNINGS)
    .map((text) => (SIGNATURE + printable(text)).slice(0, LONGEST_WARNING));
}
