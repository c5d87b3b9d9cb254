import { UserError } from '../api/errors.js';
import type { RawPod } from '../api/manifest.js';
import { KINDS, pathOf, type Kind } from '../api/refs.js';
import { ADOPT } from '../api/review.js';
import { toJson } from '../api/text.js';
import { asAdopted } from '../check/adoption.js';
import type { Plugin } from '../framework/plugin.js';
import { Events } from '../kube/events.js';
import { ifAllowed, readOwners } from '../kube/listing.js';
import { readFamily } from '../kube/workloads.js';
import { viewOf } from '../planner/view.js';
import { PLUGINS } from '../plugins/registry.js';
import type { PodEvent } from '../report/endings.js';
import { explainGone, explainPod, type Explanation } from '../report/explain.js';
import { explanationText, workloadText } from '../report/explain-text.js';
import { explainWorkload, type Workload, type WorkloadExplanation } from '../report/explain-workload.js';
import { ask, print, type AskOptions, type Session } from './asking.js';
import { parseTarget } from './targets.js';

const NO_EVENTS = 'You may not list events.';

export async function explain(argument: string, options: AskOptions, plugins = PLUGINS): Promise<void> {
  const { kind, name } = parseTarget(argument);
  await ask(options, plugins, async (session) => {
    const found = await (kind === 'Pod'
      ? investigate({ name }, session, plugins)
      : investigateWorkload(kind, name, session, plugins));
    if (options.output === 'json') print(toJson(found, 2));
    else print('summaries' in found ? workloadText(found, Date.now()) : explanationText(found, Date.now()));
  });
}

async function investigateWorkload(
  kind: Kind,
  name: string,
  session: Session,
  plugins: readonly Plugin[],
): Promise<WorkloadExplanation> {
  const { api, namespace } = session;
  const workload = await api.find<Workload>(pathOf({ kind, namespace, name }));
  if (!workload) throw new UserError(`there is no ${kind} ${name} in namespace ${namespace}`);
  const { config, listing, slimmer, notes } = await session.look(
    (workload.spec.jobTemplate ?? workload).spec?.template?.spec.schedulerName,
  );
  const [{ children, pods }, events] = await Promise.all([
    readFamily(api, kind, workload),
    ifAllowed(new Events(api).about({ kind, namespace })),
  ]);
  const members = pods.map((member) => ({ ...member, pod: listing.include(slimmer.pod(member.raw)) }));
  const view = viewOf({ cluster: listing.cluster, config, plugins }, Date.now());
  const adoption = listing.cluster.namespaces.get(namespace)?.labels[ADOPT];
  const admitted = (raw: RawPod): RawPod => asAdopted(raw, adoption, config);
  const found = explainWorkload({ workload, children, members, events: events ?? [], admitted }, view, listing.gaps);
  return { ...found, notes: [...found.notes, ...notes, ...(events ? [] : [NO_EVENTS])] };
}

/** A `uid` asks for that pod, although another may have its name by now. */
export async function investigate(
  { name, uid }: { readonly name: string; readonly uid?: string | undefined },
  session: Session,
  plugins: readonly Plugin[],
): Promise<Explanation> {
  const { api, namespace } = session;
  const ref = { kind: 'Pod', namespace, name } as const;
  const [raw, events] = await Promise.all([api.find<RawPod>(pathOf(ref)), ifAllowed(new Events(api).about(ref))]);
  const isAsked = (other: string | undefined): boolean => uid === undefined || other === uid;
  if (!raw || !isAsked(raw.metadata.uid)) {
    const left = (events ?? []).filter(({ involvedObject }: PodEvent) => isAsked(involvedObject?.uid));
    if (left.length === 0) throw new UserError(`there is no pod ${name} in namespace ${namespace}`);
    const { config, listing } = await session.look();
    return explainGone(ref, left, viewOf({ cluster: listing.cluster, config, plugins }, Date.now()), listing.gaps);
  }
  const [{ config, listing, slimmer, notes }, { owners, hidden }] = await Promise.all([
    session.look(raw.spec.schedulerName),
    readOwners(api, raw),
  ]);
  // The list came later. The answer must be about one version of the pod.
  const pod = listing.include(slimmer.pod(raw));
  const view = viewOf({ cluster: listing.cluster, config, plugins }, Date.now());
  return {
    ...explainPod(pod, { raw, owners, events: events ?? [] }, view, listing.gaps),
    notes: [
      ...notes,
      ...(events ? [] : [NO_EVENTS]),
      ...(hidden ? [`You may not read ${KINDS[hidden][1]}, so a key put there by mistake would go unnoticed.`] : []),
    ],
  };
}
