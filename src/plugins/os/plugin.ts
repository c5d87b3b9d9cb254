import { nodeIndex } from '../../cache/extensions.js';
import type { Pod } from '../../cache/pod.js';
import { wait, type Plugin } from '../../framework/plugin.js';
import { cause } from '../../framework/report.js';

const nodesByOs = nodeIndex(({ os }) => os);

function wanted({ needs }: Pod): string {
  return `a ${needs.systems.join(' or ')} node`;
}

/** kube-scheduler ignores `spec.os.name`. */
export const osPlugin: Plugin = {
  name: 'os',
  preFilter(pod, { cluster }) {
    const { systems, contradiction } = pod.needs;
    const nodes = nodesByOs(cluster);
    if (contradiction !== undefined) return wait(contradiction);
    if (systems.every((system) => nodes.get(system).size === 0))
      return wait(`it needs ${wanted(pod)}, and the cluster has none`, 'room');
    return {
      kind: 'nodes',
      reason: wanted(pod),
      key: '',
      routine: true,
      allows: ({ node }) => systems.includes(node.os),
      *within() {
        for (const system of systems) yield* nodes.get(system);
      },
    };
  },
  report: {
    warnings: ({ pod: { needs } }) => (needs.contradiction ? [cause('rule', needs.contradiction)] : []),
    unsuited: (pod, { os }) => (pod.needs.systems.includes(os) ? undefined : `it needs ${wanted(pod)}`),
  },
};
