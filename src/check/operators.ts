// An operator's workload, such as a PyTorchJob, is checked as one workload for each of its pod templates.
import { KINDS } from '../api/refs.js';
import { cause } from '../framework/report.js';
import { OPERATORS } from '../lifecycle/operators.js';
import type { Entry } from './documents.js';
import { mistake, type Mistake } from './mistake.js';
import { readWorkload, type Workload } from './workloads.js';

/** Each copy is a workload to rehearse. Those beyond this many would fare like the last. */
const MOST_COPIES = 100;

/** Undefined if the object is no operator's. */
export function readRoles(entry: Entry, defaultNamespace: string): (Workload | Mistake[])[] | undefined {
  const { object } = entry;
  const operator = OPERATORS.find(({ kind }) => kind === object.kind && KINDS[kind][0] === object.apiVersion);
  if (!operator) return undefined;
  const layout = operator.layoutOf(object);
  const malformed = cause(
    'syntax',
    `Its spec is not that of a ${object.kind}`,
    'correct its fields and their indentation',
  );
  if (!layout) return [[mistake(entry, ['spec'], malformed)]];
  const { roles, copies } = layout;
  const copyLabels = Array.from({ length: Math.min(copies?.count ?? 1, MOST_COPIES) }, (_, index) =>
    copies ? { [copies.label]: String(index) } : {},
  );
  return copyLabels.flatMap((ofCopy) =>
    roles.map(({ path, labels, replicas }) => {
      const workload = readWorkload(entry, defaultNamespace, path) ?? [];
      if (Array.isArray(workload)) return workload;
      const { metadata, spec } = workload.template;
      const template = { metadata: { ...metadata, labels: { ...metadata?.labels, ...labels, ...ofCopy } }, spec };
      return { ...workload, object: { ...object, template }, template, count: replicas, countField: undefined };
    }),
  );
}
