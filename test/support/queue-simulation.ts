// The GPU queue over time, with the real plugins and a clock that only moves when told to.
import { clusterReconcilersOf } from '../../src/planner/parts.js';
import { finish } from '../../src/framework/work.js';
import { schedule } from '../../src/queue/schedule.js';
import { turnLeases } from '../../src/queue/turns.js';
import { berth } from './manifests.js';
import { World, type PodState } from './world.js';

export interface SimulatedJob {
  readonly name: string;
  readonly namespace?: string;
  readonly size: number;
  readonly seconds: number;
  /** For each pod. The default is 1. */
  readonly gpus?: number;
  /** Its pods' activeDeadlineSeconds. */
  readonly deadline?: number;
}

const iso = (time: number) => new Date(time).toISOString();

export class QueueSimulation extends World {
  /** For each job, when each of its pods was bound, in seconds from the start. */
  readonly starts = new Map<string, number[]>();
  private readonly began = this.now;
  private readonly pods = new Map<string, { job: SimulatedJob; state: PodState; ends?: number }>();

  get elapsed() {
    return (this.now - this.began) / 1000;
  }

  submit(job: SimulatedJob) {
    const { name, namespace = 'test', size, gpus = 1, deadline } = job;
    for (let index = 0; index < size; index++) {
      const state = {
        gpus,
        labels: size > 1 ? berth({ gang: name }) : {},
        annotations: size > 1 ? berth({ 'gang-size': `${size}` }) : {},
        spec: { activeDeadlineSeconds: deadline, terminationGracePeriodSeconds: 0 },
        metadata: { namespace, creationTimestamp: iso(this.now) },
      };
      this.pods.set(`${name}-${index}`, { job, state });
      this.addPod(`${name}-${index}`, state);
    }
  }

  /** Ends the jobs whose time is up, fills the free slots in the queue's order, and lets the leader write. */
  tick(seconds: number) {
    this.now += seconds * 1000;
    for (const [name, { ends = Infinity }] of this.pods) {
      if (ends > this.now) continue;
      this.cluster.pods.remove(this.cluster.pods.get(name));
      this.pods.delete(name);
    }
    while (this.cluster.openNodes.size > 0 && this.startNext());
    for (const { kind, name, target, annotations, conditions } of this.leaderActions()) {
      if (kind === 'store') {
        turnLeases(this.cluster).set(turnLeases.slim({ metadata: { name, uid: name, annotations } }));
        continue;
      }
      const all = Object.entries({ ...this.pods.get(target.name).state.annotations, ...annotations });
      this.update(target.name, {
        annotations: Object.fromEntries(all.filter(([, value]) => value)),
        status: { conditions },
      });
    }
  }

  leaderActions() {
    return clusterReconcilersOf(this.plugins).flatMap((each) => finish(each.reconcileAll(this.view, 0)).actions);
  }

  private startNext() {
    const { view } = this;
    for (const outcome of schedule(view)) {
      if (outcome?.kind !== 'start') continue;
      for (const { pod, node } of outcome.assignments) {
        const entry = this.pods.get(pod.name);
        const conditions = [{ type: 'PodScheduled', status: 'True', lastTransitionTime: iso(this.now) }];
        this.update(pod.name, { node, status: { conditions, startTime: iso(this.now) } });
        entry.ends = this.now + entry.job.seconds * 1000;
        this.starts.set(entry.job.name, [...(this.starts.get(entry.job.name) ?? []), this.elapsed]);
      }
      return true;
    }
    return false;
  }

  private update(name: string, changes: PodState) {
    const entry = this.pods.get(name);
    entry.state = { ...entry.state, ...changes };
    this.addPod(name, entry.state);
  }
}
