import { isServing } from '../pod-watch.js';
import type { Example } from './stage.js';

const NODES = ['small-1', 'small-2', 'small-3'];

export const defragment: Example = {
  name: 'defragment',
  title: 'Room for a pod that fits no node',
  async play(stage) {
    const serving = (count: number) => () => {
      const pods = stage.pods({ app: 'web' }).filter(isServing);
      return pods.length === count && pods;
    };
    stage.act(`three nodes of 4 CPUs join the cluster: ${NODES.join(', ')}`);
    await stage.sandbox.addNodes(NODES.map((name) => ({ name, cpu: 4, labels: { pool: 'small' } })));
    await stage.apply();
    const before = await stage.until('web is Ready', serving(6));
    stage.check(
      'six 1-CPU pods are spread over all three',
      new Set(before.map(({ spec }) => spec.nodeName)).size === 3,
    );

    await stage.scale('database', 1);
    await stage.serving('database');
    await stage.until('web is Ready again', serving(6));
    const moved = before.filter((pod) => !isServing(stage.current(pod)));
    stage.check('two pods moved for the 4-CPU pod, and all seven run', moved.length === 2);
  },
};
