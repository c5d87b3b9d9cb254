// Fragmented clusters in memory, and what Berth would move in them.
import type { Mark } from '../../src/framework/actions.js';
import type { Eviction } from '../../src/framework/plugin.js';
import { finish } from '../../src/framework/work.js';
import { defragmentPlugin } from '../../src/plugins/defragment/plugin.js';
import { ofDeployment, terminating, UNSCHEDULABLE } from './findings.js';
import { nodes } from './manifests.js';
import { World, type PodState } from './world.js';

export const ENABLED = { defragment: { enabled: true } };
export const READY = { conditions: [{ type: 'Ready', status: 'True' }] };

export const replica = (app: string, node?: string, state: PodState = {}): PodState =>
  ofDeployment(app, { cpu: 1, node, status: node ? READY : {}, ...state });

export const waiter = (state: PodState = {}): PodState => ({ cpu: 4, age: 100, status: UNSCHEDULABLE, ...state });

/** The 1-CPU pods web-1 to web-6, two on each of three 4-CPU nodes, and the 4-CPU pod `big`. */
export function scattered(config: object = ENABLED, state: PodState = {}, world = new World(config)): World {
  world.addNodes(nodes('n', 3, { cpu: 4 }));
  for (let n = 1; n <= 6; n++) world.addPod(`web-${n}`, replica('web', `n-${Math.ceil(n / 2)}`, state));
  world.addPod('big', waiter());
  return world;
}

/** What the evictor is offered for the waiter, best first. */
export function evictionsFor({ view }: World, name = 'big'): readonly Eviction[] {
  const finding = finish(defragmentPlugin.eviction.finder.find(view)).find(({ pod }) => pod.name === name);
  return (finding && finish(finding.remedy(view)).evictions) ?? [];
}

/** Writes a plan to its waiter, as the API server would. */
export function mark(world: World, { target, annotations, conditions = [] }: Mark, state = waiter()): void {
  const kept = Object.entries(annotations ?? {}).filter(([, value]) => value !== null);
  const status = { conditions: [...UNSCHEDULABLE.conditions, ...conditions] };
  world.addPod(target.name, { ...state, annotations: Object.fromEntries(kept) as never, status });
}

/** Records the best plan for `big`, and evicts so many of its pods. */
export function begin(world: World, evicted = Infinity): Eviction {
  const [eviction] = evictionsFor(world);
  mark(world, eviction!.record![0] as Mark);
  for (const { name, labels, nodeName } of eviction!.victims.slice(0, evicted))
    world.addPod(name, replica(labels.app!, nodeName, { metadata: terminating(world) }));
  return eviction!;
}
