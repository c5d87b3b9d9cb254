import type { Config } from '../config/schema.js';
import type { Cluster } from '../cache/cluster.js';
import type { Pod } from '../cache/pod.js';
import { Seating } from '../cache/snapshot.js';
import { RULES } from '../plugins/registry.js';
import type { View } from './plugin.js';

type Doubts = (pod: Pod, node: string) => boolean;

class ClusterView extends Seating implements View {
  readonly rules = RULES;

  constructor(
    cluster: Cluster,
    readonly config: Config,
    readonly now: number,
    readonly doubts: Doubts,
    parent?: Seating,
  ) {
    super(cluster, parent);
  }

  fork(): View {
    return new ClusterView(this.cluster, this.config, this.now, this.doubts, this);
  }
}

/** A view reads the live cluster, so it must not be kept across an `await`. */
export function viewOf(cluster: Cluster, config: Config, now: number, doubts: Doubts = () => false): View {
  return new ClusterView(cluster, config, now, doubts);
}
