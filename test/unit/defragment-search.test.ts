import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { finish } from '../../src/framework/work.js';
import { choicesOf, Search } from '../../src/plugins/defragment/search.js';
import { ENABLED, evictionsFor, READY, replica, waiter } from '../support/fragments.js';
import { berth, nodes, requiredTerm } from '../support/manifests.js';
import { readRecord } from '../support/records.js';
import { World } from '../support/world.js';

const between = (min: number, max: number) => fc.integer({ min, max });
const rarely = fc.constantFrom(false, false, false, false, false, true);
const demand = (cpu: [number, number]) => ({
  cpu: between(...cpu),
  memory: between(1, 3),
  gpus: fc.constantFrom(0, 0, 0, 1, 2),
  ssd: rarely,
  priority: fc.constantFrom(0, 0, 0, 0, 1),
  /** It may not share a node with a pod of this app. */
  avoids: fc.constantFrom(-1, -1, -1, -1, -1, -1, 0),
});
const cases = fc.record({
  nodes: fc.array(
    fc.record({
      cpu: between(5, 7),
      memory: between(6, 9),
      gpus: fc.constantFrom(0, 2, 4),
      slots: between(1, 2),
      ssd: fc.boolean(),
    }),
    { minLength: 3, maxLength: 4 },
  ),
  apps: fc.array(fc.record(demand([1, 2])), { minLength: 3, maxLength: 3 }),
  pods: fc.array(fc.record({ app: between(0, 2), node: between(0, 3), unready: rarely, optsOut: rarely }), {
    minLength: 9,
    maxLength: 12,
  }),
  big: fc.record(demand([4, 7])),
});

// The oracle shares no code with Berth.
const sum = (pods, take) => pods.reduce((total, pod) => total + take(pod), 0);
const holds = (node, pods) =>
  ['cpu', 'memory', 'gpus'].every((resource) => sum(pods, (pod) => pod[resource]) <= node[resource]) &&
  sum(pods, ({ gpus }) => Math.sign(gpus)) <= node.slots &&
  pods.every((pod) => (node.ssd || !pod.ssd) && !pods.some((other) => other !== pod && other.app === pod.avoids));

function isValid({ nodes, pods, big }, target: number, moves: Map<unknown, number>): boolean {
  const keepsReplica = ({ app }) => {
    const all = pods.filter((pod) => pod.app === app);
    const ready = all.filter(({ unready }) => !unready);
    return (ready.length > 0 ? ready : all).some((pod) => !moves.has(pod));
  };
  const mayMove = (pod) => pod.node === target && !pod.optsOut && pod.priority <= big.priority && keepsReplica(pod);
  const on = (index) => [
    ...pods.filter((pod) => (moves.get(pod) ?? pod.node) === index),
    ...(index === target ? [big] : []),
  ];
  return (
    [...moves].every(([pod, to]) => to !== target && mayMove(pod)) &&
    nodes.every((node, index) => holds(node, on(index)))
  );
}

/** Tries every node for every pod of every node. */
function fewestMoves(scene): number {
  const everyWay = ([pod, ...rest]) =>
    pod ? everyWay(rest).flatMap((way) => [way, ...scene.nodes.map((_, to) => [...way, [pod, to]])]) : [[]];
  const lengths = scene.nodes.flatMap((_, target) =>
    everyWay(scene.pods.filter(({ node }) => node === target))
      .filter((way) => isValid(scene, target, new Map(way)))
      .map(({ length }) => length),
  );
  return Math.min(...lengths);
}

function worldOf({ nodes, pods, big }): World {
  const world = new World(ENABLED);
  for (const [index, { cpu, memory, gpus, slots, ssd }] of nodes.entries()) {
    const labels = { ssd: String(ssd), ...(gpus > 0 && berth({ 'gpu-slots': String(slots) })) };
    world.addNodes({ name: String(index), cpu, memory: `${memory}Gi`, gpus: gpus || undefined, labels });
  }
  const stateOf = ({ cpu, memory, gpus, ssd, priority, avoids }) => ({
    cpu,
    memory: `${memory}Gi`,
    gpus: gpus || undefined,
    spec: {
      priority,
      nodeSelector: ssd ? { ssd: 'true' } : undefined,
      affinity: avoids < 0 ? undefined : { podAntiAffinity: requiredTerm({ app: `app${avoids}` }) },
    },
  });
  for (const [index, pod] of pods.entries()) {
    const own = { status: pod.unready ? {} : READY, annotations: berth({ 'no-evict': String(pod.optsOut) }) };
    world.addPod(String(index), replica(`app${pod.app}`, String(pod.node), { ...stateOf(pod), ...own }));
  }
  world.addPod('big', waiter(stateOf(big)));
  return world;
}

test('every plan is valid, and no shorter one exists', () => {
  const seen = new Map<number, number>();
  const property = fc.property(cases, ({ nodes, apps, pods: wanted, big }) => {
    const scene = { nodes, big, pods: [] };
    for (const each of wanted) {
      const pod = { ...apps[each.app], ...each };
      const neighbours = scene.pods.filter(({ node }) => node === pod.node);
      if (nodes[pod.node] && holds(nodes[pod.node], [...neighbours, pod])) scene.pods.push(pod);
    }
    const plans = evictionsFor(worldOf(scene)).map(({ record }) => readRecord('room', record[0].annotations));
    for (const { node, moves } of plans) {
      const moved = new Map(moves.map(({ pod, to }) => [scene.pods[pod], Number(to)]));
      expect(isValid(scene, Number(node), moved)).toBe(true);
    }
    const fewest = fewestMoves(scene);
    expect(plans[0]?.moves.length).toBe(fewest === 0 || fewest === Infinity ? undefined : fewest);
    seen.set(fewest, (seen.get(fewest) ?? 0) + 1);
  });
  fc.assert(property, { seed: 15, numRuns: 1500 });
  // Each kind of case must be common enough to mean something.
  for (const length of [0, 1, 2, Infinity]) expect(seen.get(length)).toBeGreaterThan(25);
  expect(seen.get(3)).toBeGreaterThan(0);
});

test('a search that would take too long stops, says so, and offers to pause all along', () => {
  // Any 15 of the 30 pods would do by their sum, and each fits elsewhere, but only one at a time.
  const world = new World(ENABLED).addNodes({ name: 'full', cpu: 31 }, nodes('other', 20, { cpu: 1 }));
  world.addNodes({ name: 'spare', cpu: 2 });
  for (let n = 0; n < 30; n++) world.addPod(`web-${n}`, replica('web', 'full', { cpu: `${1001 + n}m` }));
  const search = new Search(world.addPod('big', waiter({ cpu: 15 })), world.view);
  let pauses = 0;
  const work = choicesOf(search);
  let step = work.next();
  for (; !step.done; step = work.next()) pauses++;
  expect([step.value, search.gaveUp]).toEqual([[], true]);
  expect(pauses).toBeGreaterThan(1000);
  expect(pauses).toBeLessThan(1_000_000);
});

test('in a cluster that is simply full, no pod is looked at', () => {
  const world = new World(ENABLED).addNodes(nodes('n', 2, { cpu: 4 }));
  for (const node of ['n-1', 'n-2']) world.addPod(node, { node, cpu: 3 });
  const search = new Search(world.addPod('big', waiter()), world.view);
  expect([finish(search.shortest()), search.gaveUp, search.obstacles.size]).toEqual([undefined, false, 0]);
});
