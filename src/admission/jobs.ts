// A Job counts a preempted pod as a failure, unless its podFailurePolicy says otherwise.
import { isDeepStrictEqual } from 'node:util';
import type { Workload } from '../api/templates.js';

const RULE = { action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] };
const JOB_CONTROLLER = 'kubernetes.io/job-controller';
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export interface RawJob extends Workload {
  readonly metadata: Workload['metadata'] & {
    readonly managedFields?: readonly {
      readonly operation?: string;
      readonly fieldsV1?: { readonly 'f:spec'?: { readonly 'f:podReplacementPolicy'?: object } };
    }[];
  };
  readonly spec?: Workload['spec'] & {
    readonly podFailurePolicy?: { readonly rules?: readonly Partial<typeof RULE>[] };
    readonly podReplacementPolicy?: string;
    readonly managedBy?: string;
  };
}

/** The API server has filled in `TerminatingOrFailed` by now, so only what `kubectl apply` keeps tells a choice from that. */
function asksForEarlyReplacement({ metadata, spec }: RawJob): boolean {
  if (spec?.podReplacementPolicy !== 'TerminatingOrFailed') return false;
  const applied = metadata.managedFields?.some(
    ({ operation, fieldsV1 }) => operation === 'Apply' && fieldsV1?.['f:spec']?.['f:podReplacementPolicy'],
  );
  return applied || (metadata.annotations?.[LAST_APPLIED]?.includes('"podReplacementPolicy":') ?? false);
}

/** A new Job with the policy, or the same object if it has its own or the API server would refuse one. */
export function ignoringDisruptions(job: RawJob): RawJob {
  const { podFailurePolicy, template, managedBy = JOB_CONTROLLER } = job.spec ?? {};
  const isAllowed = template?.spec.restartPolicy === 'Never' && !asksForEarlyReplacement(job);
  if (podFailurePolicy || !isAllowed || managedBy !== JOB_CONTROLLER) return job;
  return withValidReplacement({ ...job, spec: { ...job.spec, podFailurePolicy: { rules: [RULE] } } });
}

/** The API server allows a policy only beside `Failed`. An update, such as Helm's, can bring the other value back. */
export function withValidReplacement(job: RawJob): RawJob {
  const { podFailurePolicy, podReplacementPolicy } = job.spec ?? {};
  // Kubernetes 1.30 sends a rule's unset fields too, as null.
  const rules = podFailurePolicy?.rules?.map(({ action, onPodConditions }) => ({ action, onPodConditions }));
  if (podReplacementPolicy !== 'TerminatingOrFailed' || !isDeepStrictEqual(rules, [RULE])) return job;
  return { ...job, spec: { ...job.spec, podReplacementPolicy: 'Failed' } };
}
