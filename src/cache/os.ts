import type { NodeSelectorTerm, PodSpec, RawNode, Requirement } from '../api/manifest.js';
import { holds } from '../api/selectors.js';

export const OS_LABEL = 'kubernetes.io/os';
export const OLD_OS_LABEL = 'beta.kubernetes.io/os';
/** Only Windows nodes have it. */
export const WINDOWS_BUILD_LABEL = 'node.kubernetes.io/windows-build';
const KNOWN = ['linux', 'windows'];

export function systemOfNode({ metadata: { labels = {} }, status }: RawNode): string {
  const labelled = labels[OS_LABEL] ?? labels[OLD_OS_LABEL] ?? (WINDOWS_BUILD_LABEL in labels ? 'windows' : undefined);
  return labelled ?? (status?.nodeInfo?.operatingSystem || 'linux');
}

/**
 * The systems a pod may run on: `spec.os.name`, else what its node selection allows, else Linux.
 * Admission has merged a RuntimeClass's node selector into a pod's, but not into a template's.
 */
export function systemsOf(spec: PodSpec): { systems: readonly string[]; contradiction?: string } {
  const terms = termsOf(spec);
  const [stated, ...others] = statementsOf(spec);
  if (!stated) return systemsAllowedBy(terms);
  const contradicted = (by: string): { systems: readonly string[]; contradiction: string } => ({
    systems: [],
    contradiction: `${stated.words} but ${by}; make them agree`,
  });
  const other = others.find(({ system }) => system !== stated.system);
  if (other) return contradicted(other.words);
  if (terms.length > 0 && !terms.some((rules) => rules.every((rule) => allows(rule, stated.system))))
    return contradicted(`its node affinity on ${keysIn(terms)} rules that out`);
  return { systems: [stated.system] };
}

/** Whether it selects nodes by the old label, which may be the only one that they have. */
export function usesOldOsLabel(spec: PodSpec): boolean {
  return (
    spec.nodeSelector?.[OLD_OS_LABEL] !== undefined ||
    termsOf(spec)
      .flat()
      .some(({ key }) => key === OLD_OS_LABEL)
  );
}

/** Each field that names one system. */
function statementsOf({ os, nodeSelector = {} }: PodSpec): { system: string; words: string }[] {
  const statements = os ? [{ system: os.name, words: `spec.os.name is ${os.name}` }] : [];
  for (const key of [OS_LABEL, OLD_OS_LABEL]) {
    const system = nodeSelector[key];
    if (system !== undefined) statements.push({ system, words: `the node selector ${key} is ${system}` });
  }
  if (WINDOWS_BUILD_LABEL in nodeSelector)
    statements.push({ system: 'windows', words: `the node selector ${WINDOWS_BUILD_LABEL} means windows` });
  return statements;
}

/** Of each term of the required node affinity, the rules that bear on the system. */
function termsOf({ affinity }: PodSpec): Requirement[][] {
  const bears = (rule: Requirement): boolean =>
    rule.key === WINDOWS_BUILD_LABEL ? !holds(rule, undefined) : rule.key === OS_LABEL || rule.key === OLD_OS_LABEL;
  const rulesOf = (term: NodeSelectorTerm): Requirement[] => term.matchExpressions?.filter(bears) ?? [];
  return affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms.map(rulesOf) ?? [];
}

function allows(rule: Requirement, system: string): boolean {
  return rule.key === WINDOWS_BUILD_LABEL ? system === 'windows' : holds(rule, system);
}

function systemsAllowedBy(terms: readonly Requirement[][]): { systems: readonly string[]; contradiction?: string } {
  if (terms.length === 0) return { systems: ['linux'] };
  const named = terms.flat().flatMap(({ key, values = [] }) => (key === WINDOWS_BUILD_LABEL ? [] : values));
  // A term that says nothing about the system means Linux, like a pod that says nothing.
  const systems = [...new Set([...KNOWN, ...named])].filter((system) =>
    terms.some((rules) => (rules.length > 0 ? rules.every((rule) => allows(rule, system)) : system === 'linux')),
  );
  if (systems.length > 0) return { systems };
  return { systems, contradiction: `its node affinity allows no value of ${keysIn(terms)}` };
}

function keysIn(terms: readonly Requirement[][]): string {
  return [...new Set(terms.flat().map(({ key }) => key))].join(' and ');
}
