import type { Config } from '../config/schema.js';
import type { Cluster } from '../model/cluster.js';
import type { Pod } from '../model/pod.js';
import { Seating } from '../model/seating.js';
import { RULES } from './registry.js';
import type { View } from './rule.js';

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
