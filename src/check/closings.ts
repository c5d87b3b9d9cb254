// A node is closed for a while, so a job that only `closes-at` keeps out is no mistake in a manifest.
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { CLOSES_AT, closingNodes } from '../queue/closing.js';
import { obstaclesOf } from '../report/obstacles.js';
import { whyUnplaced, type Fate } from './forecast.js';

export function fateBesideClosings(pod: Pod, view: View): Fate {
  const { nodes } = view.cluster;
  const closing = [...closingNodes(view.cluster).get('')];
  for (const node of closing) nodes.update(node, { data: { ...node.data, [CLOSES_AT]: undefined } });
  const fate = whyUnplaced(pod, view);
  for (const node of closing) nodes.set(node);
  return closing.length > 0 && fate.outcome === 'waits' ? { ...fate, causes: obstaclesOf(pod, view) } : fate;
}
