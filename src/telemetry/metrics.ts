import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';

const FAST = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600];
const SLOW = [1, 2.5, 5, 10, 15, 30, 60, 120, 300, 600, 1200, 3600, 14_400, 86_400];

/** Label values come from fixed sets, so no series grows with the cluster. */
export class Metrics {
  readonly registry = new Registry();
  private readonly samplers: (() => void)[] = [];

  readonly hookSeconds = this.histogram(
    'hook_duration_seconds',
    'Time to answer kube-scheduler. For bind it includes the time held.',
    FAST,
    ['hook'],
  );
  readonly hookRequests = this.counter(
    'hook_requests_total',
    'Calls from kube-scheduler. The result is ok, rejected, error or invalid.',
    ['hook', 'result'],
  );
  readonly heldBinds = this.gauge('held_binds', 'Bind calls that wait for a partner.');
  readonly steers = this.counter(
    'steers_total',
    'Requests to retry a pod on a node. The result is sent, or lapsed when kube-scheduler would not take the node.',
    ['result'],
  );
  readonly gpuSlots = this.gauge('gpu_slots', 'GPU slots by state: used or free.', ['state']);
  readonly gpuQueueLength = this.gauge('gpu_queue_length', 'GPU jobs that wait for a node.');
  readonly gpuQueueOldest = this.gauge('gpu_queue_oldest_seconds', 'Age of the oldest waiting GPU job.');
  readonly gpuQueueWait = this.histogram('gpu_queue_wait_seconds', "Time from a GPU job's creation to its bind.", SLOW);
  readonly pairs = this.gauge('pairs', 'Pairs by state: waiting, starting, running or ending.', ['state']);
  readonly pairOutcomes = this.counter('pair_outcomes_total', 'Pairs that ended: succeeded, failed or deleted.', [
    'outcome',
  ]);
  readonly pairStart = this.histogram('pair_start_seconds', "Time from a client's creation to its bind.", SLOW);
  readonly violations = this.gauge(
    'violations',
    'Pods in the wrong place, by reason: node-affinity, pod-affinity, pod-anti-affinity, group-split or group-move.',
    ['reason'],
  );
  readonly evictions = this.counter(
    'evictions_total',
    'Evictions by reason (those of violations, or preemption) and result: evicted, dry-run, budget, limited, gave-up or error.',
    ['reason', 'result'],
  );
  readonly repair = this.histogram('repair_seconds', 'Time from first seeing a violation until it is gone.', SLOW);
  readonly taskRuns = this.counter(
    'task_runs_total',
    'Task Jobs by kind (run-once, run-after-ready) and result: started, succeeded or failed.',
    ['kind', 'result'],
  );
  readonly tasksWaiting = this.gauge('task_waiting_pods', 'Pods whose task has not succeeded yet.', ['kind']);
  readonly cacheAge = this.gauge('cache_age_seconds', 'Time since the API server last confirmed a watch.', [
    'resource',
  ]);
  readonly ready = this.gauge('ready', "1 while Berth's view of the cluster is fresh.");
  readonly leader = this.gauge('leader', '1 on the replica that runs the reconcilers, 0 on a standby.');
  readonly apiRequests = this.counter('api_requests_total', 'Requests to the API server. Code 0 is no reply.', [
    'method',
    'code',
  ]);
  readonly apiErrors = this.counter(
    'api_errors_total',
    'Requests to the API server that got no reply, 401, 403, 429 or 5xx. A refused eviction does not count.',
    ['code'],
  );

  includeProcess(): void {
    collectDefaultMetrics({ register: this.registry, prefix: 'berth_' });
  }

  /** Gauges are read from current state at each scrape, so they cannot drift. */
  onScrape(sample: () => void): void {
    this.samplers.push(sample);
  }

  render(): Promise<string> {
    for (const sample of this.samplers) sample();
    return this.registry.metrics();
  }

  private counter<Label extends string>(name: string, help: string, labelNames: Label[]): Counter<Label> {
    return new Counter({ name: `berth_${name}`, help, labelNames, registers: [this.registry] });
  }

  private gauge<Label extends string>(name: string, help: string, labelNames: Label[] = []): Gauge<Label> {
    return new Gauge({ name: `berth_${name}`, help, labelNames, registers: [this.registry] });
  }

  private histogram<Label extends string>(
    name: string,
    help: string,
    buckets: number[],
    labelNames: Label[] = [],
  ): Histogram<Label> {
    return new Histogram({ name: `berth_${name}`, help, buckets, labelNames, registers: [this.registry] });
  }
}
