// A node is closed and a team is paused for a while, so a job that only these keep out is no mistake in a manifest.
import { PREFIX } from '../api/keys.js';
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { capsOf } from '../queue/caps.js';
import { CLOSES_AT, closingNodes } from '../queue/closing.js';
import { obstaclesOf } from '../report/obstacles.js';
import { whyUnplaced, type Fate } from './forecast.js';

export function fateBesideClosings(pod: Pod, view: View): Fate {
  const { nodes, namespaces } = view.cluster;
  const closing = [...closingNodes(view.cluster).get('')];
  for (const node of closing) nodes.update(node, { data: { ...node.data, [CLOSES_AT]: undefined } });
  const pauses = capsOf(pod.namespace, view.cluster).flatMap(({ key, most }) => (most === 0 ? PREFIX + key : []));
  const paused = pauses.length > 0 ? namespaces.get(pod.namespace) : undefined;
  if (paused) {
    const labels = Object.entries(paused.labels).filter(([key]) => !pauses.includes(key));
    namespaces.update(paused, { labels: Object.fromEntries(labels) });
  }
  const fate = whyUnplaced(pod, view);
  if (paused) namespaces.set(paused);
  for (const node of closing) nodes.set(node);
  return (closing.length > 0 || paused) && fate.outcome === 'waits'
    ? { ...fate, causes: obstaclesOf(pod, view) }
    : fate;
}
