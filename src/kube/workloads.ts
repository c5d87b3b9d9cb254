// Finding a workload's pods, with a person's credentials.
import type { Manifest, RawPod } from '../api/manifest.js';
import { pathOf, type Kind } from '../api/refs.js';
import type { Api } from './api.js';

/** The kinds that make their pods through another. */
const CHILDREN: Readonly<Partial<Record<Kind, Kind>>> = { Deployment: 'ReplicaSet', CronJob: 'Job' };

export interface Family<T> {
  readonly children: readonly T[];
  /** Each with its owners, its controller first. */
  readonly pods: readonly { readonly raw: RawPod; readonly owners: readonly T[] }[];
}

export async function readFamily<T extends Manifest>(api: Api, kind: Kind, workload: T): Promise<Family<T>> {
  const { namespace, uid } = workload.metadata;
  const listOwned = async <Child extends Manifest>(
    ofKind: Kind,
    owners: ReadonlyMap<unknown, T[]>,
  ): Promise<Child[]> => {
    const found: Child[] = [];
    await api.listPages(pathOf({ kind: ofKind, namespace }), {}, (items) => {
      // The items of a list do not say their kind.
      for (const item of items as Child[]) if (owners.has(controllerOf(item))) found.push({ ...item, kind: ofKind });
    });
    return found;
  };
  const owners = new Map([[uid, [workload]]]);
  const childKind = CHILDREN[kind];
  const children = childKind ? await listOwned<T>(childKind, owners) : [];
  for (const child of children) owners.set(child.metadata.uid, [child, workload]);
  const pods = await listOwned<RawPod>('Pod', owners);
  return { children, pods: pods.map((raw) => ({ raw, owners: owners.get(controllerOf(raw)) ?? [] })) };
}

function controllerOf({ metadata }: Manifest): string | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller)?.uid;
}
