import { SIGNATURE } from '../api/hooks.js';
import type { Keys } from '../api/keys.js';
import type { RawPod } from '../api/manifest.js';
import { noGpuRecord, PROBE, type Adoption } from '../api/review.js';
import { printable } from '../api/text.js';
import { keysOf } from '../cache/extensions.js';
import type { Pod } from '../cache/pod.js';
import { Slimmer } from '../cache/slim.js';
import { withAnnotations } from '../framework/admission.js';
import type { Mutation, View } from '../framework/plugin.js';
import { viewOf, type Basis } from '../planner/view.js';
import { draftOf, marksOf, warningsOf } from '../report/warnings.js';
import { withAddedRecord, withoutAdded } from './added.js';
import { adopted, hasRule, isMirror, namespaceWarnings } from './adoption.js';
import { Arrivals } from './arrivals.js';
import { keptFromAutoscalers } from './autoscalers.js';
import { patchBetween } from './patch.js';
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
const PROBED: Outcome = {
  ...NOTHING,
  patch: [{ op: 'add', path: '/metadata/annotations', value: { [PROBE]: 'true' } }],
};

/** Decides what the webhook adds to an object and says of it. It does no I/O. */
export class Reviewer {
  /** Not the cache's slimmer: pods that are never created would push out the parts that it shares between real pods. */
  private readonly slimmer: Slimmer;
  private readonly arrivals: Arrivals;
  /** The labels that mark a pod as made by Berth. */
  private readonly marks: readonly string[];
  private readonly keys: Keys;

  constructor(private readonly surroundings: Surroundings) {
    const { config, plugins, cluster } = surroundings;
    this.slimmer = new Slimmer(config, plugins);
    this.arrivals = new Arrivals(cluster);
    this.marks = Object.keys(marksOf(plugins));
    this.keys = keysOf(plugins);
  }

  review({ kind, namespace, object, adoption, dryRun }: Review): Outcome {
    const { surroundings } = this;
    const { schedulerName } = surroundings.config;
    if (kind === 'Lease') return PROBED;
    if (kind === 'Namespace') return { ...NOTHING, warnings: shown(namespaceWarnings(object.metadata.labels)) };
    if (namespace === 'kube-system' || namespace === surroundings.config.namespace) return NOTHING;
    const draft = draftOf(kind, object, namespace, surroundings);
    if (!draft || isMirror(draft.raw)) return NOTHING;
    const view = viewOf(surroundings, surroundings.now());
    const written = withoutAdded(draft.raw, schedulerName);
    const { raw, changes, skipped } = this.configured(written, adoption);
    const pod = this.read(raw);
    const mistakes = warningsOf({ pod, raw, owners: draft.owners }, view);
    const warnings = shown([...skipped, ...mistakes.map(({ message, fix }) => (fix ? `${message}; ${fix}` : message))]);

    // A template is never changed, since that would start a rollout and differ from what its owner applied.
    if (kind !== 'Pod') return { ...NOTHING, warnings };
    if (!pod.ours) return { patch: patchBetween(draft.raw, raw), warnings, changes };
    const last = this.mutated(raw, pod, view);
    const patch = patchBetween(draft.raw, withAddedRecord(raw, last.raw, schedulerName));
    const isSecondCall = written !== draft.raw;
    if (!dryRun && !isSecondCall && pod.takesSlot) this.arrivals.expect(view.now);
    return { patch, warnings, changes: isSecondCall ? changes : [...changes, ...last.changes] };
  }

  private mutated(original: RawPod, pod: Pod, view: View): Changed {
    const unseen = this.arrivals.unseen(view.now);
    const sharesFate = view.plugins.some(({ admission }) => admission?.sharesFate?.(pod));
    const losesWork = sharesFate || (!pod.endless && this.mayTakeSlot(pod, original));
    const keep: Mutation = { name: 'keep', apply: ({ raw }) => (losesWork ? keptFromAutoscalers(raw) : undefined) };
    // The plugins' mutations depend on the queue and the nodes. All other steps go on while the view is stale.
    const plugins = this.surroundings.isFresh() ? view.plugins : [];
    const changes = [];
    let raw = original;
    for (const mutation of [keep, ...plugins.flatMap(({ admission }) => admission?.mutations ?? [])]) {
      const next = mutation.apply({ raw, pod, unseen }, view) ?? raw;
      if (next !== raw) changes.push(mutation.name);
      raw = next;
    }
    return { raw, changes };
  }

  /** Applies the policies and adoption. `skipped` says what a policy had to leave out. */
  private configured(original: RawPod, adoption: Adoption | undefined): Changed & { skipped: readonly string[] } {
    const { schedulerName, admission } = this.surroundings.config;
    const isMade = this.marks.some((mark) => original.metadata.labels?.[mark] !== undefined);
    const policies = isMade ? [] : admission.policies;
    const asOurs = (raw: RawPod): RawPod => (adoption ? adopted(raw, schedulerName) : raw);
    const problemsOf = (raw: RawPod): readonly string[] => this.read(asOurs(raw)).problems;
    const { raw: changed, warnings } = applyPolicies(original, policies, schedulerName, problemsOf);
    const taken = asOurs(changed);
    const raw = (adoption === 'gpu' && taken !== changed ? this.leftAlone(changed) : undefined) ?? taken;
    const changes = [changed !== original && 'policy', raw.spec !== changed.spec && 'adopt'];
    return { raw, changes: changes.filter((name) => name !== false), skipped: warnings };
  }

  /** The pod as it goes to the default scheduler under `adopt: gpu`, or undefined if Berth is to have it. */
  private leftAlone(raw: RawPod): RawPod | undefined {
    if (hasRule(raw, this.keys) || this.mayTakeSlot(this.read(raw), raw)) return undefined;
    // Without the record, the API server refuses a pod with claims.
    return raw.spec.resourceClaims ? withAnnotations(raw, noGpuRecord.write({})) : raw;
  }

  private mayTakeSlot(pod: Pod, raw: RawPod): boolean {
    const { surroundings } = this;
    return (
      pod.takesSlot || surroundings.plugins.some(({ admission }) => admission?.mayTakeSlot?.(pod, raw, surroundings))
    );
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
