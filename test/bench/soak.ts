import { setTimeout as sleep } from 'node:timers/promises';
import { nodeManifest } from '../../src/sandbox/nodes.js';
import { berth, nodes, pod } from '../support/manifests.js';
import { until } from '../support/until.js';
import { berthSide, createAll, MB, numbered, removePods, type Case } from './stage.js';

const COLLECT_ON_SIGNAL = ['--expose-gc', '--import', 'data:text/javascript,process.on("SIGUSR2", () => gc())'];

/** Of every 250 pods, 50 are GPU jobs, 40 are in groups, 10 are half a pair and the rest use no rule. No two have the same size or labels. */
function batch(round) {
  const kindOf = (n, index) => {
    if (index < 50) return { gpus: 1 };
    if (index < 90) return { labels: berth({ colocate: `g-${round}-${index >> 1}` }) };
    return index < 100 ? { labels: berth({ pair: `p-${round}-${n}`, role: 'client' }) } : {};
  };
  return numbered(250, (n, index) => {
    const { labels, ...options } = kindOf(n, index);
    const memory = `${65_536 + 250 * round + index}Ki`;
    return pod(`soak-${round}-${n}`, { ...options, memory, labels: { ...labels, run: `${round}-${n}` } });
  });
}

export const soak: Case = async (c, { nodeArgs }) => {
  c.kubelet.stop();
  await createAll(c, nodes('soak', 60, { gpus: 8 }).map(nodeManifest));
  const side = await berthSide(c, [...nodeArgs, ...COLLECT_ON_SIGNAL]);
  await side.start();
  const heaps = [];
  for (let round = 1; round <= 80; round++) {
    await createAll(c, batch(round));
    await until('the batch is bound', () => c.pods().filter(({ spec }) => spec.nodeName).length === 240);
    await removePods(c);
    if (round % 20 !== 0) continue;
    process.kill(side.extender.pid, 'SIGUSR2');
    await sleep(500);
    heaps.push((await side.extender.metric('berth_nodejs_heap_size_used_bytes')) / MB);
  }
  await side.stop();
  // The bounded caches have filled by the second reading.
  const figures = `${heaps.map((heap) => heap.toFixed(1)).join(', ')} MB of live heap after each 5,000`;
  return [
    {
      label: '20,000 lifetimes of varied pods',
      figures,
      target: 'at most 5% more at the end than half-way',
      met: heaps[3] <= heaps[1] * 1.05,
    },
  ];
};
