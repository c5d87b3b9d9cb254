import { setMaxListeners } from 'node:events';
import type { AddressInfo } from 'node:net';
import { hostname } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { Webhook } from '../admission/webhook.js';
import { UserError } from '../api/errors.js';
import { unreachableRecord } from '../api/review.js';
import { SERVE } from '../api/timing.js';
import { Cluster } from '../cache/cluster.js';
import { Slimmer } from '../cache/slim.js';
import { loadConfig } from '../config/load.js';
import { publishedConfig } from '../config/published.js';
import { Evictor } from '../controller/evictor.js';
import { Executor } from '../controller/executor.js';
import { observeCluster } from '../controller/observer.js';
import { Publisher } from '../controller/publisher.js';
import { Reconcilers } from '../controller/reconcilers.js';
import type { Runtime } from '../controller/runtime.js';
import { Timers } from '../controller/timers.js';
import { extenderApp } from '../extender/app.js';
import { healthApp } from '../extender/health.js';
import { close, guard, listen, onFirstConnection, parseAddress } from '../extender/listen.js';
import { Api, type ReplyObserver } from '../kube/api.js';
import { Cache } from '../kube/cache.js';
import { loadCredentials } from '../kube/credentials.js';
import { Election } from '../kube/election.js';
import { Leases } from '../kube/leases.js';
import { feedsOf } from '../kube/sources.js';
import { WebhookProbe } from '../kube/webhook-probe.js';
import { WebhookSecret } from '../kube/webhook-secret.js';
import { PLUGINS } from '../plugins/registry.js';
import { Scheduler } from '../scheduling/scheduler.js';
import { createLog } from '../telemetry/log.js';
import { Metrics } from '../telemetry/metrics.js';

export interface ServeOptions {
  readonly config?: string;
  readonly kubeconfig?: string;
  readonly listen: string;
  readonly metricsListen: string;
  readonly admissionListen?: string;
  readonly admissionSecret?: string;
  readonly admissionRegistration?: string;
}

/** On a large machine V8 lets the heap grow to four times what is live, and a list of all pods makes enough garbage for that. */
const HEAP_GROWTH_PERCENT = 50;

export async function serve(options: ServeOptions, plugins = PLUGINS): Promise<void> {
  setFlagsFromString(`--heap-growing-percent=${HEAP_GROWTH_PERCENT}`);
  const config = loadConfig(options.config, plugins);
  const address = parseAddress('--listen', options.listen);
  const metricsAddress = parseAddress('--metrics-listen', options.metricsListen);
  const admissionAddress =
    options.admissionListen === undefined ? undefined : parseAddress('--admission-listen', options.admissionListen);
  const { admissionSecret: secret, admissionRegistration: registration } = options;
  if ((secret || registration) && !(secret && registration && admissionAddress))
    throw new UserError('--admission-secret and --admission-registration need each other, and --admission-listen');
  const tls = guard(address, config.tls);
  const log = createLog(config.logLevel);
  const metrics = new Metrics(plugins, config.metrics);
  const api = new Api(loadCredentials(options), countReplies(metrics));
  const leases = new Leases(api, config);
  const cluster = new Cluster();
  const slimmer = new Slimmer(config, plugins);
  const forWebhook = admissionAddress
    ? plugins.map(({ admission }) => ({ inputs: { watches: admission?.watches?.(config) } }))
    : [];
  const cache = new Cache(api, feedsOf(cluster, slimmer, [...plugins, ...forWebhook]), config, log);
  const [stopping, drained] = [new AbortController(), new AbortController()];
  setMaxListeners(0, drained.signal);

  let election: Election | undefined = undefined;
  const runtime: Runtime = {
    config,
    cluster,
    plugins,
    timers: new Timers(log, stopping.signal),
    api,
    leases,
    log,
    metrics,
    signal: stopping.signal,
    now: Date.now,
    isFresh: () => cache.fresh,
    isLeader: () => election?.leading ?? false,
  };
  const executor = new Executor(runtime);
  const scheduler = new Scheduler(runtime, slimmer, executor);
  const parts = [
    scheduler,
    new Reconcilers(runtime, executor),
    new Evictor(runtime, executor),
    new Publisher(runtime),
    stateReporter(runtime, cache),
  ];
  observeCluster(runtime);
  metrics.includeProcess();

  let webhook: Webhook | undefined = undefined;
  const unready = (): string | undefined => {
    if (cache.stale) return `the view of ${cache.stale} is not up to date`;
    return admissionAddress && !webhook?.serving ? 'the webhook is not served' : undefined;
  };
  const extender = await listen(extenderApp(scheduler, metrics, log), address, tls);
  onFirstConnection(extender, scheduler.reconnected.bind(scheduler));
  const health = await listen(healthApp(metrics, unready), metricsAddress);
  const { certFile, keyFile } = config.admission;
  const files = secret ? undefined : { certFile, keyFile };
  webhook = admissionAddress && new Webhook(runtime, { address: admissionAddress, files });
  const admissionPort = await webhook?.listening;
  const probe = webhook && new WebhookProbe(api, config, log);
  metrics.onScrape(() => {
    metrics.admissionUnreachable.set(Number(probe?.fault !== undefined));
  });

  const [bound, metricsBound] = [extender, health].map((server) => server.address() as AddressInfo);
  // No two running processes share a host and an address.
  const identity = `${hostname()}_${bound?.address ?? ''}_${bound?.port ?? 0}`;
  const candidacy = { lease: `${config.schedulerName}-controller`, identity, duration: config.election.leaseDuration };
  const published = publishedConfig(config, plugins);
  election = new Election(
    leases,
    {
      ...candidacy,
      get annotations() {
        return { ...published, ...(probe?.fault && unreachableRecord.write({ cause: probe.fault })) };
      },
    },
    log,
  );
  const loops = [cache.run(drained.signal), election.run(drained.signal)];
  if (probe) loops.push(probe.run(stopping.signal));
  if (webhook && secret && registration) {
    const names = { namespace: config.namespace, secret, registration };
    loops.push(new WebhookSecret(api, names, webhook, log).run(stopping.signal));
  }
  const clock = setInterval(() => {
    for (const part of parts) part.tick();
  }, SERVE.tickMs);
  log.info(
    {
      port: bound?.port,
      metricsPort: metricsBound?.port,
      admissionPort,
      schedulerName: config.schedulerName,
      identity,
    },
    'started',
  );

  const signal = await new Promise<string>((resolve) => process.once('SIGTERM', resolve).once('SIGINT', resolve));
  log.info({ signal }, 'stopping');
  clearInterval(clock);
  stopping.abort();
  // Binds that are under way still need a fresh view.
  await Promise.all([close(extender, SERVE.drainMs), webhook?.stop()]);
  drained.abort();
  await Promise.all([...loops, close(health, 0)]);
  api.close();
  log.info('stopped');
}

function countReplies({ apiRequests, apiErrors }: Metrics): ReplyObserver {
  return (method, path, code) => {
    apiRequests.inc({ method, code });
    const refusedEviction = code === 429 && path.includes('/eviction');
    // The webhook's probe has a metric of its own.
    const isProbe = path.endsWith('/leases?dryRun=All');
    if ([0, 401, 403, 429].includes(code) ? !refusedEviction : code >= 500 && !isProbe) apiErrors.inc({ code });
  };
}

function stateReporter(runtime: Runtime, cache: Cache): { tick(): void } {
  const { metrics, log } = runtime;
  metrics.onScrape(() => {
    metrics.ready.set(Number(runtime.isFresh()));
    metrics.leader.set(Number(runtime.isLeader()));
    for (const [resource, ms] of cache.ages()) metrics.cacheAge.set({ resource }, ms / 1000);
  });
  let last = { ready: false, leader: false };
  return {
    tick() {
      const state = { ready: runtime.isFresh(), leader: runtime.isLeader() };
      if (state.ready !== last.ready || state.leader !== last.leader)
        log.info({ ...state, stale: cache.stale }, 'state changed');
      last = state;
    },
  };
}
