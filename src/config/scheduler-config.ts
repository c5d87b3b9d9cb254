import { UserError } from '../api/errors.js';
import type { Config } from './schema.js';

export const DEFAULT_URL = 'http://127.0.0.1:8888';

export interface SchedulerOptions {
  readonly url: string;
  /** kube-scheduler's own kubeconfig. Unset in a pod, where it uses its service account. */
  readonly kubeconfig?: string | undefined;
}

/** The KubeSchedulerConfiguration that registers Berth. */
export function schedulerConfig(config: Config, options: SchedulerOptions): Record<string, unknown> {
  const endpoint = endpointOf(config, options.url);
  return {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    clientConnection: {
      ...(options.kubeconfig === undefined ? {} : { kubeconfig: options.kubeconfig }),
      qps: config.kubeScheduler.qps,
      burst: config.kubeScheduler.qps * 2,
    },
    leaderElection: {
      leaderElect: true,
      resourceNamespace: config.namespace,
      resourceName: `${config.schedulerName}-scheduler`,
      // Half the default, so that a standby usually takes a released Lease before its last holder has restarted.
      retryPeriod: '1s',
    },
    podInitialBackoffSeconds: 1,
    podMaxBackoffSeconds: config.kubeScheduler.maxBackoffSeconds,
    profiles: [{ schedulerName: config.schedulerName, ...(config.scoring === 'pack' ? PACKING : {}) }],
    extenders: [
      {
        ...endpoint,
        filterVerb: 'filter',
        prioritizeVerb: 'prioritize',
        preemptVerb: 'preempt',
        weight: 5,
        httpTimeout: '10s',
      },
      // An entry has one timeout, and a bind is held for as long as a server takes to start.
      { ...endpoint, bindVerb: 'bind', httpTimeout: '168h' },
    ],
  };
}

const PACKING = {
  plugins: { multiPoint: { disabled: [{ name: 'NodeResourcesBalancedAllocation' }] } },
  pluginConfig: [
    {
      name: 'NodeResourcesFit',
      args: {
        scoringStrategy: {
          type: 'MostAllocated',
          resources: [
            { name: 'cpu', weight: 1 },
            { name: 'memory', weight: 1 },
          ],
        },
      },
    },
    // The default constraints spread a Deployment's replicas, and outweigh the packing score.
    { name: 'PodTopologySpread', args: { defaultingType: 'List', defaultConstraints: [] } },
  ],
};

function endpointOf(config: Config, url: string): Record<string, unknown> {
  const protocol = URL.canParse(url) ? new URL(url).protocol : '';
  if (protocol !== 'http:' && protocol !== 'https:') {
    throw new UserError(`--url: expected an address such as ${DEFAULT_URL}, found "${url}"`);
  }
  // An ignorable extender would let the default binder bind a pod that Berth refused.
  const endpoint = { urlPrefix: url.replace(/\/+$/, ''), nodeCacheCapable: true, ignorable: false };
  if (protocol === 'http:') return endpoint;
  const { caFile, certFile, keyFile } = config.tls.scheduler;
  // Without a CA, kube-scheduler does not verify the extender's certificate at all.
  if (!caFile || !certFile || !keyFile) {
    throw new UserError('an https --url needs tls.scheduler.caFile, certFile and keyFile in the config file');
  }
  return { ...endpoint, enableHTTPS: true, tlsConfig: { caFile, certFile, keyFile } };
}
