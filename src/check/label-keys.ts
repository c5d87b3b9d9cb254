// The API server writes a new pod's own label values into the affinity terms that name those labels. A dry run does it
// only for the labels that all pods of a workload share, and there is not always a dry run.
import type { AffinityTerm, Labels, PodAffinity, RawPod, Requirement } from '../api/manifest.js';
import { labelOf } from '../api/selectors.js';

interface KeyedTerm extends AffinityTerm {
  readonly matchLabelKeys?: readonly string[];
  readonly mismatchLabelKeys?: readonly string[];
}

export function withLabelKeysMerged(pod: RawPod): RawPod {
  const { affinity } = pod.spec;
  if (!affinity) return pod;
  const merged = (rules: PodAffinity | undefined): PodAffinity | undefined =>
    rules && {
      ...rules,
      requiredDuringSchedulingIgnoredDuringExecution: rules.requiredDuringSchedulingIgnoredDuringExecution?.map(
        (term) => mergedTerm(term, pod.metadata.labels ?? {}),
      ),
    };
  const both = { podAffinity: merged(affinity.podAffinity), podAntiAffinity: merged(affinity.podAntiAffinity) };
  return { ...pod, spec: { ...pod.spec, affinity: { ...affinity, ...both } } };
}

function mergedTerm(term: KeyedTerm, labels: Labels): AffinityTerm {
  const { labelSelector, matchLabelKeys = [], mismatchLabelKeys = [] } = term;
  const requirements = (keys: readonly string[], operator: string): Requirement[] =>
    keys.flatMap((key) => {
      const value = labelOf(labels, key);
      return value === undefined ? [] : { key, operator, values: [value] };
    });
  const added = [...requirements(matchLabelKeys, 'In'), ...requirements(mismatchLabelKeys, 'NotIn')];
  if (!labelSelector || added.length === 0) return term;
  const matchExpressions = [...(labelSelector.matchExpressions ?? []), ...added];
  return { ...term, labelSelector: { ...labelSelector, matchExpressions } };
}
