import type { Cluster } from '../cache/cluster.js';
import { Snapshot } from '../cache/snapshot.js';
import type { Config } from '../config/schema.js';
import type { Plugin, View } from '../framework/plugin.js';

/** What stays the same from one view to the next. */
export interface Basis {
  readonly cluster: Cluster;
  readonly config: Config;
  readonly plugins: readonly Plugin[];
}

class ClusterView extends Snapshot implements View {
  readonly config: Config;
  readonly plugins: readonly Plugin[];
  readonly future: View['future'];

  constructor(
    { cluster, config, plugins }: Basis,
    readonly now: number,
    readonly rejectedByScheduler: View['rejectedByScheduler'],
    parent?: View,
    readonly givenReservations = parent?.givenReservations,
  ) {
    super(cluster, parent);
    this.config = config;
    this.plugins = plugins;
    this.future = parent?.future;
  }

  fork(givenReservations?: View['givenReservations']): View {
    return new ClusterView(this, this.now, this.rejectedByScheduler, this, givenReservations);
  }
}

export function viewOf(basis: Basis, now: number, rejected: View['rejectedByScheduler'] = () => undefined): View {
  return new ClusterView(basis, now, rejected);
}
