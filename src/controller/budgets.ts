// A dry run uses up nothing, so each of three victims passes one although their budget allows a single eviction.
import type { LabelSelector, Manifest } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import { selects } from '../api/selectors.js';
import { groupBy } from '../cache/indexes.js';
import type { Pod } from '../cache/pod.js';
import type { Api } from '../kube/api.js';

interface RawBudget extends Manifest {
  readonly spec?: { readonly selector?: LabelSelector };
  readonly status?: { readonly disruptionsAllowed?: number };
}

/** A budget that does not allow all of its victims at once, if there is one. */
export async function findOverdraft(
  victims: readonly Pod[],
  api: Pick<Api, 'list'>,
): Promise<{ victim: Pod; cause: string } | undefined> {
  // The API server asks no budget about a pod that has not started.
  const running = victims.filter(({ phase }) => phase === 'Running');
  for (const [namespace, pods] of groupBy(running, (pod) => pod.namespace)) {
    for (const { metadata, spec, status } of await api.list<RawBudget>(
      pathOf({ kind: 'PodDisruptionBudget', namespace }),
    )) {
      const covered = pods.filter(({ labels }) => selects(spec?.selector, labels));
      const allowed = status?.disruptionsAllowed ?? 0;
      if (covered[0] && covered.length > Math.max(1, allowed)) {
        const cause = `${covered.length} pods must go together, and the disruption budget ${metadata.name ?? ''} allows ${allowed}`;
        return { victim: covered[0], cause };
      }
    }
  }
  return undefined;
}
