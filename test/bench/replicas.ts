// The running pods of 1,000 Deployments. Creating 150,000 through the API server would take a quarter of an hour, so it
// completes one of each Deployment in a dry run, and their copies are written to etcd.
import { randomUUID } from 'node:crypto';
import { pathOf } from '../../src/api/refs.js';
import { inParallel } from '../../src/sandbox/wait.js';
import type { Cluster } from '../support/cluster.js';
import { pod, requiredTerm } from '../support/manifests.js';
import { FLEET, numbered } from './stage.js';

const DEPLOYMENTS = 1000;
/** etcd allows 128 writes in a transaction. */
const BATCH = 100;
const CONDITIONS = ['PodReadyToStartContainers', 'Initialized', 'Ready', 'ContainersReady', 'PodScheduled'];

/** The replicas of every tenth repel each other. */
function template(_n, index) {
  const app = `app-${index}`;
  const httpGet = { path: '/healthz', port: 8080 };
  const manifest = pod(`${app}-5d8f7c9b64`, {
    cpu: `${100 + (index % 50)}m`,
    memory: '256Mi',
    labels: {
      app,
      'app.kubernetes.io/part-of': 'shop',
      'app.kubernetes.io/version': '1.4.2',
      'pod-template-hash': '5d8f7c9b64',
    },
    annotations: { 'prometheus.io/scrape': 'true', 'checksum/config': app.repeat(8) },
    container: {
      env: numbered(8, (key) => ({ name: `SETTING_${key}`, value: `${app}.internal.example.com:8080/${key}` })),
      ports: [{ name: 'http', containerPort: 8080 }],
      livenessProbe: { httpGet },
      readinessProbe: { httpGet },
    },
    spec: { affinity: index % 10 === 0 ? { podAntiAffinity: requiredTerm({ app }) } : undefined },
  });
  manifest.metadata.ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `${app}-5d8f7c9b64`, uid: app, controller: true },
  ];
  return manifest;
}

/** Each has a label of its own, as the pods of a StatefulSet do. */
function replica({ metadata, spec, ...rest }, index) {
  const [name, uid, since] = [`${metadata.name}-${index}`, randomUUID(), metadata.creationTimestamp];
  const podIP = `10.${index >> 16}.${(index >> 8) & 255}.${index & 255}`;
  const container = { started: true, ready: true, restartCount: 0, state: { running: { startedAt: since } } };
  return {
    ...rest,
    metadata: { ...metadata, name, uid, labels: { ...metadata.labels, replica: `${index}` } },
    spec: { ...spec, nodeName: FLEET[(index + Math.floor(index / FLEET.length)) % FLEET.length].name },
    status: {
      phase: 'Running',
      startTime: since,
      podIP,
      podIPs: [{ ip: podIP }],
      conditions: CONDITIONS.map((type) => ({ type, status: 'True', lastTransitionTime: since })),
      containerStatuses: spec.containers.map(({ name, image }) => ({
        ...container,
        name,
        image,
        imageID: image,
        containerID: `containerd://${uid}`,
      })),
    },
  };
}

/** Restarts the API server. */
export async function storeReplicas({ plane, api, namespace }: Cluster, from: number, to: number) {
  const path = `${pathOf({ kind: 'Pod', namespace })}?dryRun=All`;
  const templates = await inParallel(numbered(DEPLOYMENTS, template), (manifest) => api.create(path, manifest));
  const put = (index) => {
    const copy = replica(templates[index % DEPLOYMENTS], index);
    const key = `/registry/pods/${namespace}/${copy.metadata.name}`;
    return { requestPut: { key: btoa(key), value: Buffer.from(JSON.stringify(copy)).toString('base64') } };
  };
  const store = async (first) => {
    const success = numbered(BATCH, (_, offset) => put(first + offset));
    const reply = await fetch(`${plane.etcdUrl}/v3/kv/txn`, { method: 'POST', body: JSON.stringify({ success }) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`etcd refused the pods: ${text}`);
  };
  const firsts = numbered((to - from) / BATCH, (_, batch) => from + batch * BATCH);
  await plane.apiServer.kill();
  await inParallel(firsts, store, 4);
  await plane.apiServer.start();
}
