// What can be said of a manifest before it is applied: the mistakes that Events and `berth explain` would report later.
import { isSlipOf, PREFIX } from '../api/keys.js';
import type { Labels, RawPod } from '../api/manifest.js';
import { templateOf, type Workload } from '../api/templates.js';
import { keysOf } from '../cache/extensions.js';
import type { Plugin, View } from '../framework/plugin.js';
import type { Draft, Warning } from '../framework/report.js';
import { mistakesOf } from './mistakes.js';

/** The labels that mark the pods which Berth makes, with empty values. */
export function marksOf(plugins: readonly Plugin[]): Labels {
  const marks = Object.entries(keysOf(plugins)).filter(([, { made }]) => made);
  return Object.fromEntries(marks.map(([name]) => [PREFIX + name, '']));
}

/** The pod that the object is or would make, with its owners. Undefined if it has no pod template. */
export function draftOf(
  kind: string,
  object: Workload,
  namespace: string,
  { config, plugins }: Pick<View, 'config' | 'plugins'>,
): Omit<Draft, 'pod'> | undefined {
  const template = templateOf(kind, object);
  if (!template) return undefined;
  const metadata = { ...template.metadata, namespace };
  if (kind === 'Pod') return { raw: { ...(template as RawPod), metadata }, owners: [] };
  const top = { ...object, kind, spec: { ...object.spec, template } };
  if (kind === 'PodTemplate') {
    // It is taken for a server's or a task's. Berth gives those its own name and its marks.
    const labels = { ...marksOf(plugins), ...metadata.labels };
    const spec = { ...template.spec, schedulerName: config.schedulerName };
    return { raw: { metadata: { ...metadata, labels }, spec }, owners: [top] };
  }
  const { name = '' } = object.metadata;
  const job = object.spec?.jobTemplate;
  const owners = job
    ? [{ ...job, kind: 'Job', metadata: { ...job.metadata, name: `template of ${name}` } }, top]
    : [top];
  const ownerReferences = [{ kind: job ? 'Job' : kind, name, uid: '', controller: true }];
  return { raw: { metadata: { ...metadata, ownerReferences }, spec: template.spec }, owners };
}

/** It reads no other object, since those may well be applied later. */
export function warningsOf(draft: Draft, view: View): Warning[] {
  const { pod, raw, owners } = draft;
  // Another scheduler is no mistake, unless the pod asks for something of Berth's, or misspells its name.
  const asksForBerth =
    isSlipOf(raw.spec.schedulerName ?? '', view.config.schedulerName) ||
    pod.inert.length > 0 ||
    (pod.takesSlot && Object.keys(pod.labels).some((key) => key.startsWith(PREFIX)));
  return [
    ...mistakesOf(pod, raw, owners, view).filter(({ code }) => code !== 'other-scheduler' || asksForBerth),
    ...(pod.ours ? view.plugins.flatMap(({ report }) => report?.warnings?.(draft, view) ?? []) : []),
  ];
}
