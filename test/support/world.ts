// A cluster in memory, for tests of the pure rules.
import { configSchema } from '../../src/config/schema.js';
import { Cluster } from '../../src/cache/cluster.js';
import type { RawNode, RawPod } from '../../src/api/manifest.js';
import type { Pod } from '../../src/cache/pod.js';
import { Slimmer } from '../../src/cache/slim.js';
import { decide } from '../../src/framework/decision.js';
import { viewOf } from '../../src/framework/view.js';
import { nodeManifest, type NodeOptions } from '../../src/sandbox/nodes.js';
import { pod, type PodOptions } from './manifests.js';

export interface PodState extends PodOptions {
  /** The node that it is bound to. */
  readonly node?: string;
  /** Seconds before `now`. */
  readonly age?: number;
  readonly metadata?: object;
  readonly status?: object;
}

/** Each pod is in the namespace `test`, and has its name as its UID. */
export class World {
  readonly cluster = new Cluster();
  readonly config;
  readonly slimmer;
  now = Date.parse('2030-01-01T00:00:00Z');
  private version = 0;

  constructor(config: object = {}) {
    this.config = configSchema.parse(config);
    this.slimmer = new Slimmer(this.config);
  }

  get view() {
    return viewOf(this.cluster, this.config, this.now);
  }

  addNodes(...options: (NodeOptions | NodeOptions[])[]) {
    for (const node of options.flat()) this.cluster.nodes.set(this.slimmer.node(nodeManifest(node) as RawNode));
    return this;
  }

  rawPod(name: string, { node, age = 0, metadata, status, ...options }: PodState = {}): RawPod {
    const manifest = JSON.parse(JSON.stringify(pod(name, options)));
    const creationTimestamp = new Date(this.now - age * 1000).toISOString();
    const identity = { namespace: 'test', uid: name, resourceVersion: String(++this.version), creationTimestamp };
    return {
      metadata: { ...manifest.metadata, ...identity, ...metadata },
      spec: { ...manifest.spec, nodeName: node },
      status: { phase: node ? 'Running' : 'Pending', ...status },
    };
  }

  /** Adds the pod, or replaces the one of that name. */
  addPod(name: string, state: PodState = {}): Pod {
    const slim = this.slimmer.pod(this.rawPod(name, state));
    this.cluster.pods.set(slim);
    return slim;
  }

  /** The nodes that filter would pass, or its reason for passing none. */
  filter(name: string, offered = [...this.cluster.sites.keys()]): readonly string[] | string {
    const decision = decide(this.cluster.pods.get(name)!, offered, this.view);
    if (decision.kind === 'reject') return decision.reason;
    return decision.kind === 'choice' ? decision.nodes : [decision.seats[0].node];
  }
}
