// `berth check`: first each manifest alone, then all of them together in a rehearsal.
import pLimit from 'p-limit';
import { UserError } from '../api/errors.js';
import type { Manifest, RawPod, RawPodTemplate } from '../api/manifest.js';
import { ADOPT } from '../api/review.js';
import type { Pod } from '../cache/pod.js';
import { Slimmer } from '../cache/slim.js';
import type { View, Wait } from '../framework/plugin.js';
import { advice, cause, type Gaps, type Warning } from '../framework/report.js';
import { viewOf, type Basis } from '../planner/view.js';
import { draftOf, warningsOf } from '../report/warnings.js';
import { asAdopted } from './adoption.js';
import { lineageOf, type Controller } from './controllers.js';
import type { Parsed } from './documents.js';
import { locate } from './locate.js';
import { mistake, withFix, type Mistake } from './mistake.js';
import { readRoles } from './operators.js';
import { Outcomes, type Outcome } from './outcomes.js';
import { refusalsOf } from './refusals.js';
import { Rehearsal, type Admit } from './rehearsal.js';
import { stuckRollouts } from './rollouts.js';
import { addSurroundings } from './surroundings.js';
import { readWorkload, type Workload } from './workloads.js';

/** Of all workloads together. */
export const MOST_PODS = 20_000;

/** The workloads whose dry runs are under way together. */
const AT_ONCE = 8;

export interface Report {
  /** No finding is an error, and no outcome is `never`. */
  readonly ok: boolean;
  readonly objects: number;
  readonly findings: readonly Mistake[];
  readonly outcomes: readonly Outcome[];
  readonly notes: readonly string[];
}

/** What is known of a real cluster, beyond what its cache holds. */
export interface Live {
  readonly gaps: Gaps;
  /** The unbound pods of the manifests' namespaces, in full: one may become a new pod's partner. */
  readonly waiting: readonly RawPod[];
  /** Those of the manifests' namespaces. The cache has none, since a real pod's claims are made for it. */
  readonly claimTemplates: readonly Manifest[];
  /** Says why not, if the API server would not create the pod. */
  admit(pod: RawPod): Promise<{ readonly pod: RawPod; readonly refusal?: Warning }>;
  /** Says why not, if the API server would not take the workload itself. */
  refusalOf(workload: Workload): Promise<Mistake | undefined>;
}

export interface Manifests extends Parsed {
  /** For the objects that name none. */
  readonly namespace: string;
  readonly workloads: readonly Workload[];
}

export function manifestsOf(files: readonly Parsed[], namespace: string): Manifests {
  const entries = files.flatMap((file) => file.entries);
  const read = entries.flatMap((entry) => readRoles(entry, namespace) ?? [readWorkload(entry, namespace) ?? []]);
  return {
    namespace,
    entries,
    mistakes: [...files.flatMap((file) => file.mistakes), ...read.flatMap((each) => (Array.isArray(each) ? each : []))],
    workloads: read.flatMap((each) => (Array.isArray(each) ? [] : [each])),
  };
}

/** It changes the cluster of `basis`, which is empty if there is no `live` one. */
export async function checkManifests(manifests: Manifests, basis: Basis, now: number, live?: Live): Promise<Report> {
  const { entries, workloads } = manifests;
  const slimmer = new Slimmer(basis.config, basis.plugins);
  /** In the order of the files, whichever dry run is answered first. */
  const byWorkload = new Map(workloads.map((workload) => [workload, [] as Mistake[]]));
  const faulty = new Set<Workload>();
  const note = (workload: Workload, found: Warning, fix = 'correct it'): void => {
    const { advice: isAdvice, ...words } = found;
    byWorkload
      .get(workload)
      ?.push(mistake(workload, locate(words, workload), withFix(words, fix), isAdvice ? 'warning' : 'error'));
    if (!isAdvice) faulty.add(workload);
  };
  const admit: Admit = async (raw, origin) => {
    const { pod, refusal } = (await live?.admit({
      ...raw,
      metadata: { ...raw.metadata, namespace: origin.namespace },
    })) ?? { pod: raw };
    if (refusal) note(origin, refusal);
    return pod;
  };

  const view = viewOf(basis, now);

  const judged = await pLimit(AT_ONCE).map(workloads, async (workload, index) => {
    const draft = draftOf(workload.kind, workload.object, workload.namespace, basis);
    if (!draft) return [];
    const starts = workload.kind !== 'PodTemplate' && workload.kind !== 'DaemonSet';
    const lineage = lineageOf(controllerOf(workload, `workload-${index}`), draft.raw, now);
    const shared = { ...draft.raw, ...lineage.shared };
    const written = live ? shared : asAdopted(shared, adoptionOf(workload, manifests), basis.config);
    const raw = starts ? await admit(written, workload) : shared;
    const pod = slimmer.pod(raw);
    for (const found of [...warningsOf({ ...draft, raw, pod }, view), ...passesQueue(pod, view)]) note(workload, found);
    const refusals = refusalsOf(workload);
    const refusal = refusals.length > 0 || faulty.has(workload) ? undefined : await live?.refusalOf(workload);
    byWorkload.get(workload)?.push(...refusals, ...(refusal ? [refusal] : []));
    if (refusals.length > 0 || refusal) faulty.add(workload);
    const isSound = workload.kind !== 'PodTemplate' && !faulty.has(workload);
    return isSound ? [{ workload, lineage, raw, starts: starts && (!!live || pod.ours) }] : [];
  });
  const sound = judged.flat();
  const lineages = new Map(sound.map(({ workload, lineage }) => [workload, lineage]));
  const starters = sound.filter(({ starts }) => starts);
  if ([...lineages.keys()].reduce((sum, { count }) => sum + count, 0) > MOST_PODS)
    throw new UserError(
      `these manifests make more than ${MOST_PODS} pods at once, which is the limit; check fewer at a time`,
    );

  for (const [workload, found] of stuckRollouts(lineages, slimmer, basis.cluster)) note(workload, found);

  const daemons = new Map([...lineages].filter(([{ kind }]) => kind === 'DaemonSet'));
  const rehearsal = new Rehearsal(basis, slimmer, now, admit);
  if (!live) rehearsal.withoutOptionalKinds();
  for (const raw of live?.claimTemplates ?? [])
    rehearsal.create('ResourceClaimTemplate', raw.metadata.namespace ?? '', raw);
  const inSurroundings = await addSurroundings(entries, manifests.namespace, rehearsal, slimmer);
  const outcomes = live && new Outcomes(rehearsal, manifests, live.gaps);
  outcomes?.replaceExisting([...starters.map(({ workload }) => workload), ...daemons.keys()]);
  for (const [workload, lineage] of daemons) rehearsal.launchDaemons(workload, lineage);
  for (const raw of live?.waiting ?? []) rehearsal.know('Pod', raw);
  for (const { kind, namespace, object } of workloads)
    if (kind === 'PodTemplate') rehearsal.create(kind, namespace, object as unknown as RawPodTemplate);
  const makers = starters.map(({ workload, lineage, raw }) => ({
    workload,
    make: rehearsal.launch(workload, lineage, ungated(raw)),
  }));
  const atFirst = ({ oneByOne, count }: Workload): number => (oneByOne ? Math.min(1, count) : count);
  for (const { workload, make } of makers) for (let index = 0; index < atFirst(workload); index++) make(index);
  await rehearsal.settle();
  rehearsal.countForBudgets();
  outcomes?.addTasks();
  rehearsal.finishTasks();
  await rehearsal.settle();
  for (const [workload, found, fix] of waitsOf(rehearsal, live)) note(workload, found, fix);
  for (const { workload, make } of makers)
    for (let index = atFirst(workload); index < workload.count; index++) make(index);
  await rehearsal.settle();
  rehearsal.countForBudgets();
  outcomes?.addWorkloads(faulty);
  for (const workload of rehearsal.served) for (const found of closedNamespace(workload, view)) note(workload, found);

  const findings = [...manifests.mistakes, ...[...byWorkload.values()].flat(), ...inSurroundings];
  const files = [...new Set([...entries, ...findings].map(({ file }) => file))];
  const unique = [...new Map(findings.map((each) => [JSON.stringify(each), each])).values()];
  const rows = outcomes?.rows ?? [];
  return {
    ok: !unique.some(({ severity }) => severity === 'error') && !rows.some(({ outcome }) => outcome === 'never'),
    objects: entries.length,
    findings: unique.sort((a, b) => files.indexOf(a.file) - files.indexOf(b.file) || a.line - b.line),
    outcomes: rows,
    notes: outcomes?.notes ?? [],
  };
}

function controllerOf({ kind, namespace, name, object }: Workload, uid: string): Controller {
  return { ...object, kind, metadata: { ...object.metadata, namespace, name, uid } };
}

function adoptionOf({ namespace }: Workload, { entries }: Manifests): string | undefined {
  const own = entries.findLast(({ object }) => object.kind === 'Namespace' && object.metadata.name === namespace);
  return own?.object.metadata.labels?.[ADOPT];
}

/** Only advice, since the chart's values cannot be read from here. */
function closedNamespace({ namespace }: Workload, { config }: View): Warning[] {
  if (!namespace.startsWith('kube-') && namespace !== config.namespace) return [];
  const message = `By default Berth may not create its server or task in namespace ${namespace}`;
  const fix = 'use another namespace, or have an operator list this one in the chart value createWorkloads.namespaces';
  return [advice('workload', message, fix)];
}

/** Whoever sets a gate will lift it. */
function ungated(raw: RawPod): RawPod {
  return { ...raw, spec: { ...raw.spec, schedulingGates: undefined } };
}

function passesQueue({ ours, takesSlot, inert }: Pod, { config }: View): Warning[] {
  if (ours || !takesSlot || inert.length > 0) return [];
  const fix = `set "schedulerName: ${config.schedulerName}" in the pod's spec or pod template`;
  return [advice('other-scheduler', 'It takes a slot, but under another scheduler it does not queue for one', fix)];
}

/** What the plugins would still make a workload's pods wait for, with every manifest there and every task done. */
function* waitsOf(rehearsal: Rehearsal, live: Live | undefined): Iterable<[Workload, Warning, fix: string]> {
  const { view } = rehearsal;
  const told = new Set<Workload>();
  for (const { pod, origin } of rehearsal.pods()) {
    const verdict = told.has(origin) || !pod.ours || pod.nodeName !== undefined ? undefined : waitOf(pod, view);
    if (!verdict) continue;
    told.add(origin);
    const { reason, until } = verdict;
    const isUnread = view.plugins.some(({ report }) =>
      report?.reads?.(pod).some((kind) => live?.gaps.get(kind) === 'everywhere'),
    );
    const message = reason
      .replace(/^waiting for/, 'Its pods would wait for')
      .replace(/does not exist in namespace (\S+); create it/, (words, namespace: string) =>
        live ? words : `is not in these manifests, in namespace ${namespace}; add it, or check its file with them`,
      );
    const more = origin.oneByOne
      ? 'set podManagementPolicy: Parallel, for which a StatefulSet that exists must be created again'
      : origin.countField && `raise ${origin.countField}`;
    const fixes = until ? [more, until === 'pods' ? 'apply the other pods too' : 'ask for fewer'] : [];
    const fix = fixes.filter(Boolean).join(', or ') || 'correct it';
    yield [origin, until === 'pods' || isUnread ? advice('rule', message) : cause('rule', message), fix];
  }
}

/** A lack of room is no mistake in a manifest, and must not hide one. */
function waitOf(pod: Pod, view: View): Wait | undefined {
  return view.plugins
    .map((plugin) => plugin.preFilter?.(pod, view))
    .find(
      (verdict): verdict is Wait => verdict?.kind === 'wait' && verdict.until !== 'room' && verdict.until !== 'turn',
    );
}
