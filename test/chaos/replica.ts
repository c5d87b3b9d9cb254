import { BERTH_NAMESPACE, type Berth } from '../../src/sandbox/berth.js';
import type { Component } from '../../src/sandbox/component.js';
import type { Scheduler } from '../../src/sandbox/scheduler.js';
import type { Cluster } from '../support/cluster.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { MAIN } from '../support/tools.js';
import { RECLAIM_AFTER } from './lab-work.js';

/** Every timeout is short enough for a fault of a few seconds to outlast it. */
const CONFIG = {
  namespace: BERTH_NAMESPACE,
  cache: { staleAfter: '3s' },
  election: { leaseDuration: '3s' },
  pair: { nodeLossTimeout: '2s' },
  placement: { offerTimeout: '2s' },
  evictor: { grace: '1s' },
  defragment: { enabled: true, after: '1s', cooldown: '10s' },
};
const SCHEDULER_ELECTION = { leaseDuration: '3s', renewDeadline: '2s', retryPeriod: '400ms' };

/** One of Berth's pods: Berth behind a proxy of its own, and the kube-scheduler that calls it. */
export class Replica {
  private readonly busy = new Set<Component>();

  static async create(cluster: Cluster, name: string, sharing: object): Promise<Replica> {
    const { sandbox } = cluster;
    const proxy = await FaultProxy.start(cluster.plane);
    const kubeconfig = proxy.kubeconfig(name, sandbox.berthToken);
    const config = { ...CONFIG, gpu: { ...sharing, reserveAfter: '3s', reclaimAfter: `${RECLAIM_AFTER}s` } };
    const berth = await sandbox.berth({ main: MAIN, config, kubeconfig, webhook: true });
    const scheduler = await sandbox.scheduler(berth, {
      edit: ({ leaderElection }) => Object.assign(leaderElection, SCHEDULER_ELECTION),
    });
    return new Replica(name, proxy, berth, scheduler, await sandbox.scheduler(berth, { leaderElect: false }));
  }

  private constructor(
    readonly name: string,
    readonly proxy: FaultProxy,
    readonly berth: Berth,
    readonly scheduler: Scheduler,
    /** A kube-scheduler that works without the Lease, as a deposed leader does until it notices. Only a fault runs it. */
    readonly usurper: Scheduler,
  ) {}

  async start(): Promise<void> {
    await Promise.all([this.berth.start(), this.scheduler.start()]);
  }

  async stop(): Promise<void> {
    await Promise.all([this.berth.kill(), this.scheduler.kill(), this.usurper.kill()]);
    await this.proxy.stop();
  }

  /** Call often. kube-scheduler exits when it loses its Lease, and a kubelet would restart it. Berth must never exit. */
  async supervise(): Promise<void> {
    if (!this.busy.has(this.scheduler)) await this.scheduler.launch();
    if (!this.busy.has(this.berth) && !this.berth.running) throw new Error(`Berth of ${this.name} exited by itself`);
  }

  async isCalled(): Promise<boolean> {
    const metrics = await this.scheduler.metrics().catch(() => '');
    return /^leader_election_master_status\S* 1$/m.test(metrics);
  }

  /** kill -9, and a new process afterwards. */
  async killDuring(component: Component, outage: () => Promise<void>): Promise<void> {
    this.busy.add(component);
    await component.kill();
    await outage();
    await component.launch();
    this.busy.delete(component);
  }
}
