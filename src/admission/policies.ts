// Applies the config's policies to a pod. They only ever add.
import { z } from 'zod';
import type { Container, Labels, RawPod } from '../api/manifest.js';
import { RecordFormat } from '../api/records.js';
import { selects } from '../api/selectors.js';
import { PROBES, type Policy } from '../config/policies.js';
import { withAnnotations, withDefaults } from '../framework/admission.js';
import { adopted } from './adoption.js';

/** On a pod that the webhook changed: the policies that changed it. */
export const policiesRecord = new RecordFormat('policies', z.object({ names: z.array(z.string()) }));

export interface Applied {
  readonly raw: RawPod;
  /** What a policy had to leave out, and why. */
  readonly warnings: readonly string[];
}

/** `problemsOf` gives the bad keys of a pod, with which Berth would never place it. */
export function applyPolicies(
  original: RawPod,
  policies: readonly Policy[],
  schedulerName: string,
  problemsOf: (raw: RawPod) => readonly string[],
): Applied {
  const warnings = new Set<string>();
  let raw = original;
  // A policy can add the label that an earlier one selects. Going on until none adds anything makes a second call add nothing.
  for (let before; before !== raw;) {
    before = raw;
    warnings.clear();
    for (const policy of policies) {
      const { name, namespaces, selector } = policy;
      if (namespaces?.includes(raw.metadata.namespace ?? '') === false || !selects(selector, raw.metadata.labels ?? {}))
        continue;
      const warn = (text: string): void => void warnings.add(`The policy ${name} ${text}`);
      const probed = withProbes(withDefaults(raw, 'labels', labelsFor(raw, policy)), policy, warn);
      const annotated = withDefaults(probed, 'annotations', policy.annotations);
      const changed = policy.adopt ? adopted(annotated, schedulerName) : annotated;
      if (changed === raw) continue;
      const recorded = withRecord(changed, name);
      const known = problemsOf({ ...raw, spec: changed.spec });
      const problem = problemsOf(changed).find((each) => !known.includes(each));
      if (problem !== undefined) warn(`is not applied, because then ${problem}`);
      else if (!recorded) warn("is not applied, because the pod's annotations would pass 256 KiB");
      else raw = recorded;
    }
  }
  return { raw, warnings: [...warnings] };
}

/** A label that an affinity or a spread constraint merges into its selector can make that selector invalid. */
function labelsFor({ spec }: RawPod, { labels }: Policy): Labels {
  const { podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const terms = [podAffinity, podAntiAffinity].flatMap((kind) => [
    ...(kind?.requiredDuringSchedulingIgnoredDuringExecution ?? []),
    ...(kind?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(
      (weighted) => (weighted as { podAffinityTerm?: object }).podAffinityTerm,
    ),
  ]);
  const merged = [...terms, ...(spec.topologySpreadConstraints ?? [])].flatMap(
    (term) => (term as { matchLabelKeys?: readonly string[] } | undefined)?.matchLabelKeys ?? [],
  );
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !merged.includes(key)));
}

function withProbes(raw: RawPod, policy: Policy, warn: (text: string) => void): RawPod {
  const { containers } = raw.spec;
  const target = containers.find(({ name }) => name === (policy.container ?? name));
  let probed: Container | undefined = target;
  for (const field of PROBES) {
    const probe = policy[field];
    const port = (probe?.httpGet ?? probe?.tcpSocket)?.port;
    if (!probe || (probed && field in probed)) continue;
    if (!probed) warn(`adds no probe, because the pod has no container ${policy.container ?? ''}`);
    else if (typeof port === 'string' && !probed.ports?.some(({ name }) => name === port))
      warn(`adds no ${field}, because container ${probed.name} has no port named ${port}`);
    else probed = { ...probed, [field]: probe };
  }
  if (!probed || probed === target) return raw;
  return { ...raw, spec: { ...raw.spec, containers: containers.map((each) => (each === target ? probed : each)) } };
}

function withRecord(raw: RawPod, name: string): RawPod | undefined {
  const names = [...new Set([...(policiesRecord.read(raw.metadata.annotations)?.names ?? []), name])];
  return withAnnotations(raw, policiesRecord.write({ names }));
}
