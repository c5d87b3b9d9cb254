import type {
  LabelSelector,
  Labels,
  NodeSelector,
  NodeSelectorTerm,
  Requirement,
  Taint,
  Toleration,
} from './manifest.js';

interface Labelled {
  readonly name: string;
  readonly labels: Labels;
}

export function labelOf(labels: Labels, key: string): string | undefined {
  // "constructor" is a valid label key.
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

export function holds({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  switch (operator) {
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'Gt':
      return integer(value) > integer(values[0]);
    case 'Lt':
      return integer(value) < integer(values[0]);
    default:
      return false;
  }
}

function integer(text: string | undefined): number {
  return text !== undefined && /^[+-]?\d+$/.test(text) ? Number(text) : NaN;
}

export function hasLabels(labels: Labels, wanted: Labels | undefined): boolean {
  for (const key in wanted) if (labels[key] !== wanted[key]) return false;
  return true;
}

function allHold(requirements: readonly Requirement[] | undefined, labels: Labels): boolean {
  return requirements?.every((requirement) => holds(requirement, labelOf(labels, requirement.key))) ?? true;
}

/** An absent selector selects nothing; an empty one selects everything. */
export function selects(selector: LabelSelector | undefined, labels: Labels): boolean {
  return !!selector && hasLabels(labels, selector.matchLabels) && allHold(selector.matchExpressions, labels);
}

/** An empty term selects nothing. The only field that a term can name is metadata.name. */
export function termSelectsNode({ matchExpressions, matchFields }: NodeSelectorTerm, node: Labelled): boolean {
  if (!matchExpressions?.length && !matchFields?.length) return false;
  return allHold(matchExpressions, node.labels) && (matchFields?.every((field) => holds(field, node.name)) ?? true);
}

export function selectsNode(selector: NodeSelector | undefined, node: Labelled): boolean {
  return selector?.nodeSelectorTerms.some((term) => termSelectsNode(term, node)) ?? true;
}

export function tolerates(tolerations: readonly Toleration[], taint: Taint): boolean {
  return tolerations.some(
    (each) =>
      (!each.effect || each.effect === taint.effect) &&
      (!each.key || each.key === taint.key) &&
      toleratesValue(each, taint.value ?? ''),
  );
}

function toleratesValue({ key = '', operator, value = '' }: Toleration, actual: string): boolean {
  if (operator !== 'Gt' && operator !== 'Lt') return operator === 'Exists' || value === actual;
  // Unlike a node's label, a taint's value is no number if it has a plus sign or a leading zero.
  return !/^(\+|-?0\d)/.test(actual) && holds({ key, operator, values: [value] }, actual);
}
