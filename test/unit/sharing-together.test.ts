// Where gangs, caps, reservations and preemption meet.
import { describe, expect, test } from '@jest/globals';
import { timestamp } from '../../src/api/text.js';
import { slimNamespace } from '../../src/cache/objects.js';
import { finish } from '../../src/framework/work.js';
import { gpuMetrics } from '../../src/plugins/gpu/metrics.js';
import { findPreemptions } from '../../src/plugins/preemption/waiters.js';
import { keepersOf } from '../../src/plugins/backfill/kept.js';
import { reserve } from '../../src/plugins/backfill/reserve.js';
import { ofDeployment, terminating, UNSCHEDULABLE } from '../support/findings.js';
import { member } from '../support/gangs.js';
import { berth, nodes } from '../support/manifests.js';
import { World, type PodState } from '../support/world.js';

const GPU = { gpus: 1 };
const pool = (name: string, count: number) => nodes(name, count, { gpus: 8, labels: { pool: name } });
const inPool = (name: string) => ({ nodeSelector: { pool: name } });

/** It remembers each pod's state, so that a change can be laid over it. */
class Shared extends World {
  private readonly states = new Map<string, PodState>();

  constructor(cap?: number, order = 'fifo') {
    super({ gpu: { order } });
    const labels = cap === undefined ? {} : berth({ 'gpu-max-slots': `${cap}` });
    this.cluster.namespaces.set(slimNamespace({ metadata: { name: 'test', uid: 'test', labels } }));
  }

  put(name: string, changes: PodState) {
    this.states.set(name, { ...this.states.get(name), ...changes });
    this.addPod(name, this.states.get(name));
  }

  /** Its pods are NAME-1, NAME-2 and so on, and the first of them run on these nodes. */
  gang(name: string, size: number, state: PodState, on: string[] = []) {
    for (let n = 1; n <= size; n++) this.put(`${name}-${n}`, { ...member(name, size, state), node: on[n - 1] });
  }

  remove(name: string) {
    this.cluster.pods.remove(this.cluster.pods.get(name));
  }

  write(marks) {
    for (const { target, annotations, conditions } of marks) {
      this.put(target.name, {
        annotations: { ...this.states.get(target.name).annotations, ...annotations },
        status: { conditions: [...UNSCHEDULABLE.conditions, ...conditions] },
      });
    }
  }

  reserve() {
    this.write(finish(reserve(this.view)).actions);
    return keepersOf(this.view).length;
  }

  evictions() {
    return finish(findPreemptions(this.view)).flatMap(({ remedy }) => finish(remedy(this.view)).evictions ?? []);
  }

  boundAgo(seconds: number) {
    return {
      conditions: [{ type: 'PodScheduled', status: 'True', lastTransitionTime: timestamp(this.now - seconds * 1000) }],
    };
  }
}

describe('a reservation', () => {
  test.each(['fifo', 'fair'])("lets a running gang's one replacement pass, under the order %s", (order) => {
    const world = new Shared(undefined, order).addNodes(pool('g', 3));
    world.gang('old', 3, { age: 2000 }, ['g-1', 'g-2', 'g-3']);
    world.gang('next', 3, { age: 1000 });
    expect(world.reserve()).toBe(1);
    world.put('old-1', { status: { phase: 'Failed' } });
    world.put('again', member('old', 3));
    expect(world.filter('again')).toEqual(['g-1']);
  });

  test('does not wait for a younger one under the same cap', () => {
    const world = new Shared(3, 'fair').addNodes(pool('x', 2), pool('y', 2));
    for (const name of 'xy') {
      world.put(`on-${name}`, { ...GPU, node: `${name}-1`, age: 2000 });
      world.gang(name, 2, { age: 1000, spec: inPool(name) });
    }
    expect(world.reserve()).toBe(2);
    for (const name of 'xy') world.remove(`on-${name}`);
    expect([world.filter('x-1'), world.filter('y-1')]).toEqual([[expect.any(String)], expect.any(String)]);
  });

  test('of the room under a cap is not taken for a stalled queue', () => {
    const world = new Shared(3).addNodes(pool('g', 6));
    world.put('holder', { ...GPU, node: 'g-1', age: 3000 });
    world.gang('large', 3, { age: 2000 });
    world.put('small', { ...GPU, age: 1000 });
    const capped = () =>
      JSON.stringify(gpuMetrics.scrape(world.view).filter((each) => /queue_capped/.test(JSON.stringify(each))));
    expect(capped()).toContain('"value":3');
    world.reserve();
    expect(capped()).toContain('"value":4');
  });

  test("is not made for slots that a Deployment's pods hold", () => {
    const world = new Shared().addNodes(pool('g', 2));
    world.put('serving', ofDeployment('model', { ...GPU, node: 'g-1', spec: { restartPolicy: 'Always' } }));
    world.put('job', { ...GPU, node: 'g-2' });
    world.gang('large', 2, { age: 2000 });
    expect(world.reserve()).toBe(0);
  });
});

describe('room under a cap', () => {
  test('is kept for a gang whose victims leave one by one', () => {
    const world = new Shared(2).addNodes(pool('g', 4));
    for (const n of [1, 2]) world.put(`low-${n}`, { ...GPU, node: `g-${n}`, age: 100 });
    world.put('low-3', { ...GPU, age: 50 });
    world.gang('urgent', 2, { spec: { priority: 9 }, status: UNSCHEDULABLE });
    world.write(world.evictions()[0].record);
    world.remove('low-1');
    world.put('low-2', { metadata: terminating(world) });
    expect(world.filter('low-3')).toContain('waiting for');
    world.remove('low-2');
    expect(world.filter('urgent-1')).toEqual([expect.any(String)]);
  });

  test('is kept for the rest of a partly bound gang', () => {
    const world = new Shared(2).addNodes(pool('g', 4));
    world.gang('half', 2, { age: 20 }, ['g-1']);
    world.put('half-1', { status: world.boundAgo(5) });
    world.put('rival', { ...GPU, spec: { priority: 5 } });
    expect(world.filter('rival')).toContain('waiting for');
    world.remove('half-1');
    world.remove('half-2');
    expect(world.filter('rival')).toEqual([expect.any(String)]);
  });

  test('can be preempted for, from a job in another pool', () => {
    const world = new Shared(1).addNodes(pool('x', 1), pool('y', 1));
    world.put('low', { ...GPU, node: 'x-1' });
    world.put('urgent', { ...GPU, spec: { priority: 9, ...inPool('y') }, status: UNSCHEDULABLE });
    expect(world.evictions()).toMatchObject([{ victims: [{ name: 'low' }] }]);
  });
});

describe('a gang', () => {
  const ofJob = (name) => ({
    ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: name, controller: true }],
  });

  test("lets a launcher's retry start after the workers' Job is done, and not the launcher of the next run", () => {
    const world = new Shared().addNodes(pool('g', 3));
    world.gang(
      'mpi',
      3,
      { age: 99, metadata: ofJob('workers'), status: { ...world.boundAgo(90), phase: 'Succeeded' } },
      ['g-1', 'g-2', 'g-3'],
    );
    world.put('mpi-3', { metadata: ofJob('launcher'), status: { ...world.boundAgo(90), phase: 'Failed' } });
    world.put('new', { ...member('mpi', 3), metadata: ofJob('launcher') });
    expect(world.filter('new')).toEqual([expect.any(String)]);
    world.put('new', { metadata: ofJob('next-launcher') });
    expect(world.filter('new')).toContain('to have the 3 pods');
  });

  test('that no one zone could hold says so, until one can', () => {
    const world = new Shared().addNodes(pool('east', 2), pool('west', 2));
    world.gang('wide', 3, {
      labels: berth({ colocate: 'wide' }),
      annotations: berth({ 'colocate-topology-key': 'pool' }),
    });
    expect(world.filter('wide-1')).toContain('too few or too small');
    expect(world.addNodes(pool('west', 3)).filter('wide-1')).toEqual([expect.stringMatching(/^west/)]);
  });
});
