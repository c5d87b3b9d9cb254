import { wait, type Rule } from '../rule.js';

/** kube-scheduler ignores `spec.os.name`. */
export const osRule: Rule = {
  constrain({ needs: { systems, contradiction } }, { cluster }) {
    if (contradiction !== undefined) return wait(contradiction);
    const reason = `a ${systems.join(' or ')} node`;
    const pools = systems.map((system) => cluster.sitesByOs.get(system));
    if (pools.every(({ size }) => size === 0)) return wait(`it needs ${reason}, and the cluster has none`);
    return {
      kind: 'nodes',
      reason,
      routine: true,
      allows: ({ node }) => systems.includes(node.os),
      *within() {
        for (const pool of pools) yield* pool;
      },
    };
  },
};
