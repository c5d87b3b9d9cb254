import { messageOf } from '../api/errors.js';
import { Refusal, type BindRequest } from '../api/hooks.js';
import type { Labels, RawPod } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import { BINDING_TRIES } from '../api/timing.js';
import type { Pod } from '../cache/pod.js';
import { hasCode, type Api } from '../kube/api.js';
import { isLostRace, type Claims } from './claims.js';
import { once } from './repeat.js';
import type { Event } from './state.js';

export interface Binder {
  readonly api: Pick<Api, 'find' | 'create'>;
  readonly claims: Claims;
  isFresh(): boolean;
}

export async function postBinding(
  { namespace, name, uid, node }: BindRequest,
  api: Pick<Api, 'create'>,
  { dryRun, ...more }: { resourceVersion?: string | undefined; annotations?: Labels; dryRun?: boolean } = {},
): Promise<void> {
  await api.create(pathOf({ kind: 'Pod', namespace, name }, 'binding') + (dryRun ? '?dryRun=All' : ''), {
    apiVersion: 'v1',
    kind: 'Binding',
    metadata: { namespace, name, uid, ...more },
    target: { apiVersion: 'v1', kind: 'Node', name: node },
  });
}

/** `what` is as in "its Binding". */
export function failureOf(error: unknown, what: string): Event {
  const lasting = hasCode(error, 400, 403, 422);
  return { type: 'bind-failed', cause: `${what} ${lasting ? 'was refused' : 'failed'}: ${messageOf(error)}`, lasting };
}

/**
 * Binds the pod only at a version that was read before its claim was written. Any other error than a lost race
 * leaves the claim in place, since the Binding may have gone through.
 */
export async function bindGuarded(
  pod: Pod,
  node: string,
  annotations: Labels,
  binder: Binder,
  repeat = once,
): Promise<void> {
  const { api, claims } = binder;
  // The cached copy serves for the first try. If it is out of date, the API server refuses the write.
  let resourceVersion: string | undefined = pod.version;
  for (let attempt = 1; ; attempt++) {
    try {
      if (pod.takesSlot) await repeat(() => claims.add(pod, node, attempt > 1));
      const request = { namespace: pod.namespace, name: pod.name, uid: pod.uid, node };
      const preconditions = { resourceVersion, annotations };
      await repeat(async () => {
        if (!binder.isFresh()) throw new Refusal("Berth's view of the cluster is stale");
        await postBinding(request, api, preconditions);
      });
      return;
    } catch (error) {
      if (!isLostRace(error) || attempt === BINDING_TRIES) throw error;
    }
    const live = await repeat(() => api.find<RawPod>(pathOf(pod)));
    if (live?.metadata.uid !== pod.uid || live.metadata.deletionTimestamp) throw new Refusal('the pod was deleted');
    if (live.spec.nodeName === node) return;
    if (live.spec.nodeName) throw new Refusal(`the pod is bound to node ${live.spec.nodeName} already`);
    if (live.status?.phase === 'Failed') throw new Refusal('the pod has failed');
    resourceVersion = live.metadata.resourceVersion;
  }
}
