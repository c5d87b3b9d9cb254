import type { NodeSelectorTerm, PodSpec } from '../api/manifest.js';
import { holds } from '../api/selectors.js';

export const OS_LABEL = 'kubernetes.io/os';
const KNOWN = ['linux', 'windows'];

/** The systems a pod may run on: `spec.os.name`, else what its node selection allows, else Linux. */
export function systemsOf(spec: PodSpec): { systems: readonly string[]; contradiction?: string } {
  const selected = spec.nodeSelector?.[OS_LABEL];
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const about = (term: NodeSelectorTerm): NonNullable<NodeSelectorTerm['matchExpressions']> =>
    term.matchExpressions?.filter(({ key }) => key === OS_LABEL) ?? [];
  const stated = spec.os?.name ?? selected;
  if (stated === undefined) {
    // A term that says nothing about the system means Linux, like a pod that says nothing.
    const allows = (term: NodeSelectorTerm, system: string): boolean =>
      about(term).length > 0 ? about(term).every((rule) => holds(rule, system)) : system === 'linux';
    const named = new Set([...KNOWN, ...terms.flatMap(about).flatMap(({ values }) => values ?? [])]);
    const systems =
      terms.length > 0 ? [...named].filter((system) => terms.some((term) => allows(term, system))) : ['linux'];
    return systems.length > 0
      ? { systems }
      : { systems, contradiction: `its node affinity allows no value of ${OS_LABEL}` };
  }
  const source = spec.os ? 'spec.os.name' : `the node selector ${OS_LABEL}`;
  if (selected !== undefined && selected !== stated) {
    return {
      systems: [],
      contradiction: `${source} is ${stated} but the node selector ${OS_LABEL} is ${selected}; make them agree`,
    };
  }
  if (terms.length > 0 && !terms.some((term) => about(term).every((rule) => holds(rule, stated)))) {
    return {
      systems: [],
      contradiction: `${source} is ${stated} but its node affinity on ${OS_LABEL} rules that out; make them agree`,
    };
  }
  return { systems: [stated] };
}
