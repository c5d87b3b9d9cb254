import type { Cluster } from '../../cache/cluster.js';
import type { Pod } from '../../cache/pod.js';
import { wait, type Rule } from '../../framework/plugin.js';

function wanted({ needs }: Pod): string {
  return `a ${needs.systems.join(' or ')} node`;
}

/** Why no node of the cluster has the pod's system, if none has. */
export function osObstacle(pod: Pod, cluster: Cluster): string | undefined {
  const { systems, contradiction } = pod.needs;
  if (contradiction !== undefined || systems.some((system) => cluster.sitesByOs.get(system).size > 0))
    return contradiction;
  return `it needs ${wanted(pod)}, and the cluster has none`;
}

/** kube-scheduler ignores `spec.os.name`. */
export const osRule: Rule = {
  constrain(pod, { cluster }) {
    const obstacle = osObstacle(pod, cluster);
    if (obstacle !== undefined) return wait(obstacle);
    const { systems } = pod.needs;
    return {
      kind: 'nodes',
      reason: wanted(pod),
      routine: true,
      allows: ({ node }) => systems.includes(node.os),
      *within() {
        for (const system of systems) yield* cluster.sitesByOs.get(system);
      },
    };
  },
};
