import { conditionOf, type LivePod } from '../../src/sandbox/pod-watch.js';
import type { Cluster } from './cluster.js';

const MOST = 40;

/** What someone would look at first after a wait has failed. */
export async function describeCluster(cluster: Cluster): Promise<string> {
  const pods = cluster.allPods().sort((a, b) => Number(!!a.spec.nodeName) - Number(!!b.spec.nodeName));
  const events = await cluster.events().catch(() => []);
  const { berth } = cluster;
  return [
    `Pods (${pods.length}):`,
    ...pods.slice(0, MOST).map(describePod),
    `Events (${events.length}):`,
    ...events
      .slice(-MOST)
      .map(({ involvedObject: { kind, name }, reason, message }) => `  ${kind}/${name} ${reason}: ${message}`),
    `Berth (${berth.running ? 'running' : `not running, exit code ${berth.exitCode}`}):`,
    berth.tail(25),
  ].join('\n');
}

function describePod(pod: LivePod): string {
  const { metadata, spec, status } = pod;
  const notes = (status.conditions ?? []).filter((condition) => condition.message);
  return [
    `  ${metadata.namespace}/${metadata.name}`,
    status.phase,
    conditionOf(pod, 'Ready')?.status === 'True' && 'Ready',
    metadata.deletionTimestamp && 'Terminating',
    spec.nodeName && `on ${spec.nodeName}`,
    status.nominatedNodeName && `nominated for ${status.nominatedNodeName}`,
    ...notes.map(({ type, status, message }) => `\n      ${type}=${status}: ${message}`),
  ]
    .filter(Boolean)
    .join(' ');
}
