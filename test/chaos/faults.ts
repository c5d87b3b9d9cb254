// What goes wrong in a run. Each fault undoes itself before it returns.
import { pause } from '../../src/kube/reflector.js';
import { pathOf } from '../../src/api/refs.js';
import type { Component } from '../../src/sandbox/component.js';
import { nodeManifest } from '../../src/sandbox/nodes.js';
import { hasEnded, type LivePod } from '../../src/sandbox/pod-watch.js';
import type { Cluster } from '../support/cluster.js';
import { STARTING, type Fault, type FaultProxy } from '../support/fault-proxy.js';
import { HAS_DRA, resourceSlice } from '../support/gangs.js';
import type { History } from './history.js';
import { persist } from './persist.js';
import { Random } from './random.js';
import type { Replica } from './replica.js';
import { DRA_NODE } from './shared-work.js';
import { NODES } from './work.js';

export interface Stage {
  readonly cluster: Cluster;
  readonly replicas: readonly [Replica, Replica];
  readonly history: History;
  /** Aborted when the time for faults is over, which cuts short those under way. */
  readonly signal: AbortSignal;
  note(line: string): void;
}

interface Turn extends Stage {
  readonly random: Random;
  /** Lets the fault last for some time between these many seconds. */
  last(least: number, most: number): Promise<void>;
}

type Lane = Readonly<Record<string, (turn: Turn) => Promise<void>>>;

/** Lanes run side by side. The faults of one lane would get in each other's way, so they take turns. */
const LANES: Readonly<Record<string, Lane>> = {
  // In one lane, since side by side they would leave no time in which there is work in flight to upset.
  outages: {
    async 'kill -9 Berth'(turn) {
      const replica = await victim(turn);
      await replica.killDuring(replica.berth, () => turn.last(0, 1));
    },
    'pause Berth': async (turn) => freeze((await victim(turn)).berth, turn),
    async 'restart the API server'({ cluster: { plane } }) {
      // The controller manager goes with it, as on a machine that reboots. Its back-off would grow from seed to seed.
      await Promise.all([plane.apiServer.kill(), plane.controllerManager.kill()]);
      await plane.apiServer.start();
      await plane.controllerManager.launch();
    },
    async 'kill -9 kube-scheduler'(turn) {
      const replica = await victim(turn);
      await replica.killDuring(replica.scheduler, () => turn.last(0, 1));
    },
    'pause kube-scheduler': async (turn) => freeze((await victim(turn)).scheduler, turn),
  },
  election: {
    async 'both replicas take calls'(turn) {
      const [, { usurper }] = await calledFirst(turn);
      await usurper.launch();
      await turn.last(4, 7);
      await usurper.kill();
      turn.note('only one does again');
      await turn.last(2, 6);
    },
  },
  watches: {
    'watches lag': (turn) => delay(turn, (proxy, match) => proxy.lagWatches(turn.random.between(200, 1500), match)),
    'watches stall': (turn) => delay(turn, (proxy, match) => proxy.stallWatches(match)),
    async 'watches answer 410'(turn) {
      const { proxy } = await victim(turn);
      // What happens during the stall is never delivered, so only the new list shows it.
      const stall = proxy.stallWatches();
      await turn.last(0, 1);
      proxy.expireWatches();
      stall.lift();
    },
    async 'the API server has not read its roles'(turn) {
      const { proxy } = await victim(turn);
      // It may still refuse the DRA kinds when it answers for the others.
      const match = turn.random.pick([/\//, /resource\.k8s\.io/]);
      const faults = (['read', 'watch', 'write'] as const).map((on) => proxy.inject({ on, match, ...STARTING }));
      proxy.expireWatches(match);
      await turn.last(0.5, 2.5);
      for (const fault of faults) fault.lift();
    },
    async 'connections are reset'(turn) {
      (await victim(turn)).proxy.resetConnections();
    },
  },
  writes: {
    'writes get 429': (turn) => spoilWrites(429, turn),
    'writes get 500': (turn) => spoilWrites(500, turn),
    'writes lose their reply': (turn) => spoilWrites('lose-reply', turn),
    'writes arrive late': (turn) => spoilWrites('hold', turn),
    'Bindings are refused': (turn) => spoilWrites(403, turn, /\/binding/),
  },
  ...(HAS_DRA && { devices: { 'the DRA driver restarts': republishDevices } }),
  groups: { 'cordon a node and delete a group member on it': cordon },
  nodes: {
    'a node is not Ready': (turn) => loseNode(turn, (name) => silence(name, turn, turn.last(1, 4))),
    async 'every node is silent'(turn) {
      const lasting = turn.last(2.5, 4);
      await Promise.all(NODES.map(({ name }) => loseNode(turn, () => silence(name, turn, lasting), name)));
    },
    'a node is deleted': (turn) =>
      loseNode(turn, async (name) => {
        const { cluster } = turn;
        await persist(`${name} is deleted`, () => cluster.delete('Node', name), 404);
        await turn.last(0.5, 2);
        await collectPods(name, turn);
        const manifest = nodeManifest(NODES.find((node) => node.name === name)!);
        await persist(`${name} is back`, () => cluster.create(manifest), 409);
      }),
  },
};

/** Returns the names of the faults that were injected, once all are undone. */
export async function injectFaults(seed: number, stage: Stage): Promise<string[]> {
  const injected: string[] = [];
  const lanes = Object.entries(LANES).map(async ([lane, faults]) => {
    for (let round = 0; !stage.signal.aborted; round++) {
      for (const [name, inject] of new Random(seed, `${lane} ${round}`).shuffle(Object.entries(faults))) {
        const random = new Random(seed, `${name} ${round}`);
        const last = (least: number, most: number) => pause(random.between(least, most) * 1000, stage.signal);
        await last(1, 3);
        if (stage.signal.aborted) return;
        injected.push(name);
        stage.note(`begins: ${name}`);
        await inject({ ...stage, random, last, note: (line) => stage.note(`  ${name}: ${line}`) });
        stage.note(`ends: ${name}`);
      }
    }
  });
  await Promise.all(lanes);
  return injected;
}

async function calledFirst({ replicas: [first, second] }: Turn): Promise<[Replica, Replica]> {
  // A paused kube-scheduler gives no answer, so the other one's must do.
  const firstIsCalled = await Promise.race([first.isCalled(), second.isCalled().then((called) => !called)]);
  return firstIsCalled ? [first, second] : [second, first];
}

/** Mostly the replica that is taking calls, since that one has work in flight. */
async function victim(turn: Turn): Promise<Replica> {
  const replica = (await calledFirst(turn))[turn.random.chance(0.7) ? 0 : 1];
  turn.note(replica.name);
  return replica;
}

/** For longer than every Lease, and than a view stays fresh. */
async function freeze(component: Component, turn: Turn): Promise<void> {
  component.pause();
  await turn.last(3.5, 5);
  component.resume();
}

async function delay(turn: Turn, begin: (proxy: FaultProxy, match: RegExp) => { lift(): void }): Promise<void> {
  // Delaying one kind alone puts Berth's views out of step with each other.
  const match = turn.random.pick([/\//, /\/pods$/, /\/pods$/, /\/nodes$/, /\/leases$/, /\/(jobs|replicasets)$/]);
  turn.note(String(match));
  const fault = begin((await victim(turn)).proxy, match);
  await turn.last(2, 4.5);
  fault.lift();
}

async function spoilWrites(effect: Fault['effect'], turn: Turn, match?: RegExp): Promise<void> {
  const lasting = turn.last(1.5, 3);
  const faults = turn.replicas.map(({ proxy }) =>
    proxy.inject({ on: 'write', match, effect, when: () => turn.random.chance(0.3) }),
  );
  await lasting;
  for (const fault of faults) fault.lift();
  turn.note(`${faults.reduce((sum, { hits }) => sum + hits, 0)} hit`);
}

/** A driver's slices are deleted when it goes, and it publishes them again when it is back. */
async function republishDevices({ cluster, last }: Turn): Promise<void> {
  const slice = resourceSlice(DRA_NODE, 4);
  await persist('the slice is deleted', () => cluster.delete('ResourceSlice', slice.metadata.name), 404);
  await last(0.5, 2);
  await persist('the slice is back', () => cluster.create(slice), 409);
  await last(2, 5);
}

/** The member's replacement cannot return, so its group has to move. */
async function cordon(turn: Turn): Promise<void> {
  const { cluster, history, random } = turn;
  const members = history.live().filter(({ metadata, spec }) => metadata.labels?.together && spec.nodeName);
  const member: LivePod | undefined = random.pick(
    members.sort((a, b) => a.metadata.name.localeCompare(b.metadata.name)),
  );
  const name = member?.spec.nodeName ?? random.pick(NODES).name;
  const set = (unschedulable: boolean) =>
    persist(`${name} is patched`, () => cluster.patch('Node', name, { spec: { unschedulable } }));
  turn.note(`${name}, ${member?.metadata.name ?? 'no member yet'}`);
  await set(true);
  if (member) {
    history.removed.add(member.metadata.uid);
    await persist('the member is deleted', () => cluster.delete('Pod', member.metadata.name), 404);
  }
  await turn.last(1, 6);
  await set(false);
}

async function loseNode(
  { history, random, note }: Turn,
  lose: (name: string) => Promise<void>,
  name = random.pick(NODES).name,
): Promise<void> {
  note(name);
  history.lostUntil.set(name, Infinity);
  await lose(name);
  history.lostUntil.set(name, performance.now());
}

async function silence(name: string, { cluster }: Turn, lasting: Promise<void>): Promise<void> {
  await persist(`${name} is not Ready`, () => cluster.kubelet.setNodeReady(name, false));
  await lasting;
  await persist(`${name} is Ready`, () => cluster.kubelet.setNodeReady(name, true));
}

/** What the pod garbage collector does to the pods of a deleted node, without its 40 s of patience. */
async function collectPods(node: string, { cluster, history }: Turn): Promise<void> {
  const conditions = [{ type: 'DisruptionTarget', status: 'True', reason: 'DeletionByPodGC' }];
  await persist(`the pods of ${node} are collected`, async () => {
    const path = pathOf({ kind: 'Pod' });
    for (const pod of await cluster.api.list<LivePod>(path, { fieldSelector: `spec.nodeName=${node}` })) {
      const { name, namespace, uid } = pod.metadata;
      const address = { kind: 'Pod', name, namespace };
      history.removed.add(uid);
      if (!hasEnded(pod))
        await cluster.plane.admin.patch(address, { status: { phase: 'Failed', conditions } }, 'status');
      await cluster.plane.admin.delete(address, { gracePeriodSeconds: 0 });
    }
  });
}
