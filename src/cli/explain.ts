import { Events } from '../kube/events.js';
import { ifAllowed, readOwners } from '../kube/listing.js';
import { UserError } from '../api/errors.js';
import type { RawPod } from '../api/manifest.js';
import { KINDS, pathOf } from '../api/refs.js';
import { explanationText } from '../report/explain-text.js';
import { explainGone, explainPod, type Explanation } from '../report/explain.js';
import { printable, toJson } from '../api/text.js';
import type { Plugin } from '../framework/plugin.js';
import { PLUGINS } from '../plugins/registry.js';
import { viewOf } from '../framework/view.js';
import { ask, print, type AskOptions, type Session } from './asking.js';

/** `argument` is a name, or pod/NAME as `kubectl get -o name` prints it. */
export async function explain(argument: string, options: AskOptions, plugins = PLUGINS): Promise<void> {
  const name = argument.replace(/^(pods?|po)\//, '');
  if (!/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/.test(name))
    throw new UserError(`expected the name of a pod, found "${printable(argument)}"; write it as POD -n NAMESPACE`);
  await ask(options, plugins, async (session) => {
    const explanation = await investigate(name, session, plugins);
    print(options.output === 'json' ? toJson(explanation, 2) : explanationText(explanation, Date.now()));
  });
}

export async function investigate(name: string, session: Session, plugins: readonly Plugin[]): Promise<Explanation> {
  const { api, namespace } = session;
  const ref = { kind: 'Pod', namespace, name } as const;
  const [raw, events] = await Promise.all([api.find<RawPod>(pathOf(ref)), ifAllowed(new Events(api).about(ref))]);
  if (!raw) {
    const gone = explainGone(ref, events ?? [], plugins);
    if (gone) return gone;
    throw new UserError(`there is no pod ${name} in namespace ${namespace}`);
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
      ...(events ? [] : ['You may not list events.']),
      ...(hidden ? [`You may not read ${KINDS[hidden][1]}, so a key put there by mistake would go unnoticed.`] : []),
    ],
  };
}
