import type { Api } from '../kube/api.js';
import { Refusal, type BindRequest } from '../api/hooks.js';
import type { Labels, RawPod } from '../api/manifest.js';
import type { Pod } from '../cache/pod.js';
import { pathOf } from '../api/refs.js';
import { addHolder, admitBeside, isLostRace, readClaim, type ClaimStore } from './claims.js';

const ATTEMPTS = 10;

export interface BindingStore extends ClaimStore {
  readonly api: Pick<Api, 'find' | 'patch' | 'create'>;
  isFresh(): boolean;
}

export async function postBinding(
  { namespace, name, uid, node }: BindRequest,
  api: Pick<Api, 'create'>,
  more: { resourceVersion?: string | undefined; annotations?: Labels } = {},
): Promise<void> {
  await api.create(pathOf({ kind: 'Pod', namespace, name }, 'binding'), {
    apiVersion: 'v1',
    kind: 'Binding',
    metadata: { namespace, name, uid, ...more },
    target: { apiVersion: 'v1', kind: 'Node', name: node },
  });
}

/**
 * Binds the pod only at a version that was read before its claim was written. Any other error than a lost race
 * leaves the claim in place, since the Binding may have gone through.
 */
export async function bindGuarded(pod: Pod, node: string, annotations: Labels, store: BindingStore): Promise<void> {
  const { api, cluster } = store;
  // The cached copies serve for the first try. If either is out of date, the API server refuses the write.
  let resourceVersion: string | undefined = pod.version;
  let claim = cluster.claims.get(node);
  for (let attempt = 1; ; attempt++) {
    try {
      if (pod.gpuJob) admitBeside(pod, node, await addHolder(pod, node, claim, store), cluster);
      if (!store.isFresh()) throw new Refusal("Berth's view of the cluster is stale");
      await postBinding({ namespace: pod.namespace, name: pod.name, uid: pod.uid, node }, api, {
        resourceVersion,
        annotations,
      });
      return;
    } catch (error) {
      if (!isLostRace(error) || attempt === ATTEMPTS) throw error;
    }
    const live = await api.find<RawPod>(pathOf(pod));
    if (live?.metadata.uid !== pod.uid || live.metadata.deletionTimestamp) throw new Refusal('the pod was deleted');
    if (live.spec.nodeName === node) return;
    if (live.spec.nodeName) throw new Refusal(`the pod is bound to node ${live.spec.nodeName} already`);
    if (live.status?.phase === 'Failed') throw new Refusal('the pod has failed');
    resourceVersion = live.metadata.resourceVersion;
    if (pod.gpuJob) claim = await readClaim(node, store);
  }
}
