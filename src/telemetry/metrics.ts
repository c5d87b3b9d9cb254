import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { MetricSpec, Sample } from '../api/metrics.js';

const FAST = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600];
const SLOW = [1, 2.5, 5, 10, 15, 30, 60, 120, 300, 600, 1200, 3600, 14_400, 86_400];

function isByNamespace({ labels }: MetricSpec): boolean {
  return labels.includes('namespace');
}

/**
 * Label values come from fixed sets, so no series grows with the cluster. The exception is `namespace`, whose metrics
 * need `metrics.namespaces`. Every replica reports the gauges that describe the cluster, so join those with `max`.
 * Counters, histograms and `berth_held_binds` count one replica's own work, so use `sum`. A counter with labels has no
 * series until its first use. Node's own metrics come as `berth_process_*` and `berth_nodejs_*`.
 */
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
  readonly heldBinds = this.gauge('held_binds', 'Bind calls that are waiting on permit.');
  readonly steers = this.counter(
    'steers_total',
    'Requests to retry a pod on a node. The result is sent, or lapsed when kube-scheduler would not take the node.',
    ['result'],
  );
  readonly violations = this.gauge('violations', 'Pods in the wrong place, by the reason that berth status gives.', [
    'reason',
  ]);
  readonly evictions = this.counter(
    'evictions_total',
    'Evictions by reason (preemption, reclaim for a guarantee, max-runtime, or those of violations) and result: evicted, dry-run, budget, limited, gave-up or error.',
    ['reason', 'result'],
  );
  readonly repair = this.histogram('repair_seconds', 'Time from first seeing a violation until it is gone.', SLOW);
  readonly lostNodes = this.gauge('lost_nodes', 'Nodes that are not Ready.');
  readonly massNodeLoss = this.gauge(
    'mass_node_loss',
    '1 while so many nodes are lost that Berth evicts nothing and ends no pair for a lost node.',
  );
  readonly admissionRequests = this.counter(
    'admission_requests_total',
    'Calls to the webhook. The result is ok, invalid, overloaded or error; all but ok leave the object as it is.',
    ['result'],
  );
  readonly admissionSeconds = this.histogram('admission_duration_seconds', 'Time to answer the API server.', FAST);
  readonly admissionChanges = this.counter(
    'admission_changes_total',
    'Pods that the webhook changed, by policy, adopt, keep, gate or autoscale. Dry runs do not count.',
    ['change'],
  );
  readonly admissionCertificateExpiry = this.gauge(
    'admission_certificate_expiry_timestamp_seconds',
    "When the webhook's certificate expires, or 0 without a webhook.",
  );
  readonly admissionUnreachable = this.gauge(
    'admission_unreachable',
    "1 while the API server does not reach the webhook in Berth's own test calls.",
  );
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

  private readonly ofPlugins = new Map<MetricSpec, Counter | Gauge | Histogram>();

  constructor(
    plugins: readonly { readonly metrics?: { readonly specs: readonly MetricSpec[] } }[] = [],
    private readonly settings = { namespaces: false },
  ) {
    for (const spec of plugins.flatMap(({ metrics }) => metrics?.specs ?? [])) {
      const { name, type, help, labels } = spec;
      this.ofPlugins.set(
        spec,
        type === 'histogram' ? this.histogram(name, help, SLOW, [...labels]) : this[type](name, help, [...labels]),
      );
    }
  }

  record(sample: Sample | undefined): void {
    const metric = sample && this.ofPlugins.get(sample.metric);
    if (!sample || (isByNamespace(sample.metric) && !this.settings.namespaces)) return;
    if (metric instanceof Histogram) metric.observe(sample.labels, sample.value);
    else if (metric instanceof Gauge) metric.set(sample.labels, sample.value);
    else metric?.inc(sample.labels, sample.value);
  }

  includeProcess(): void {
    collectDefaultMetrics({ register: this.registry, prefix: 'berth_' });
  }

  /** Gauges are read from current state at each scrape, so they cannot drift. */
  onScrape(sample: () => void): void {
    this.samplers.push(sample);
  }

  render(): Promise<string> {
    // Or the series of a namespace would outlive it.
    for (const [spec, metric] of this.ofPlugins) if (isByNamespace(spec)) metric.reset();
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
