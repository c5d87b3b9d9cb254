import { request, type RequestOptions } from 'node:https';
import { pathOf } from '../../src/api/refs.js';
import type { KubeObject } from '../../src/sandbox/client.js';
import type { LivePod } from '../../src/sandbox/pod-watch.js';
import type { Cluster } from './cluster.js';

/** The options of a pod that does not name Berth. */
export const STOCK = { schedulerName: 'default-scheduler' };

export const hasQueueGate = ({ spec }: Pick<LivePod, 'spec'>): boolean =>
  spec.schedulingGates?.some(({ name }) => name === 'berth.scheduler/queue') ?? false;

/** The pod as the API server would store it. */
export function dryRun(c: Cluster, pod: KubeObject, namespace = c.namespace): Promise<LivePod> {
  return c.api.create<LivePod>(`${pathOf({ kind: 'Pod', namespace })}?dryRun=All`, pod);
}

/** The API server's own sum of a metric of its calls to webhooks, such as `fail_open_count`. It is never behind. */
export async function webhookMetric(c: Cluster, name: string, label = ''): Promise<number> {
  return (await c.kubectl('get', '--raw', '/metrics'))
    .split('\n')
    .filter((line) => line.startsWith(`apiserver_admission_webhook_${name}{`) && line.includes(label))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/** Calls the webhook as the API server does for a dry run, and gives the status. */
export function review(url: string, object: KubeObject, options: RequestOptions): Promise<number | undefined> {
  const kind = { kind: object.kind };
  const body = { request: { uid: 'u', kind, operation: 'CREATE', namespace: 'default', dryRun: true, object } };
  return new Promise((resolve, reject) => {
    request(`${url}/admit`, { ...options, method: 'POST', headers: { 'content-type': 'application/json' } })
      .on('response', (reply) => reply.resume().on('end', () => resolve(reply.statusCode)))
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}
