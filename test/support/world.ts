// A cluster in memory, for tests of the pure plugins.
import type { RawNode, RawPod } from '../../src/api/manifest.js';
import { Cluster } from '../../src/cache/cluster.js';
import { CLAIM_NODE, claimName, slimClaim } from '../../src/cache/objects.js';
import type { Pod } from '../../src/cache/pod.js';
import { Slimmer } from '../../src/cache/slim.js';
import { configSchema } from '../../src/config/schema.js';
import { standingOf } from '../../src/planner/pod-group.js';
import { viewOf } from '../../src/planner/view.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { decide, whyWaiting } from '../../src/queue/decision.js';
import { takesSlots } from '../../src/queue/order.js';
import { schedule } from '../../src/queue/schedule.js';
import { nodeManifest, type NodeOptions } from '../../src/sandbox/nodes.js';
import { pod, type PodOptions } from './manifests.js';
import { record } from './records.js';

/** Building it costs more than all else in a small world, and property tests make thousands. */
const SCHEMA = configSchema(PLUGINS);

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

  constructor(
    config: object = {},
    readonly plugins = PLUGINS,
  ) {
    this.config = (plugins === PLUGINS ? SCHEMA : configSchema(plugins)).parse(config);
    this.slimmer = new Slimmer(this.config, plugins);
    this.slimmer.attachTo(this.cluster);
  }

  get view() {
    return viewOf(this, this.now);
  }

  addNodes(...options: (NodeOptions | NodeOptions[])[]) {
    for (const node of options.flat()) {
      const raw = nodeManifest(node) as RawNode;
      const metadata = { ...raw.metadata, creationTimestamp: new Date().toISOString() };
      this.cluster.nodes.set(this.slimmer.node({ ...raw, metadata }));
    }
    return this;
  }

  setNodeReady(name: string, ready: boolean, secondsAgo = 0) {
    const since = this.now - secondsAgo * 1000;
    const times = { notReadySince: ready ? undefined : since, recoveredAt: ready ? since : undefined };
    this.cluster.nodes.set({
      ...this.cluster.nodes.get(name)!,
      ...times,
      troubles: ready ? [] : ['NodeStatusUnknown'],
    });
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
    return this.cluster.pods.get(slim.uid)!;
  }

  /** Replaces the node's claim. */
  claim(node: string, ...names: string[]) {
    const holders = names.map((name) => ({ uid: name, name, namespace: 'test' }));
    const annotations = { [CLAIM_NODE]: node, ...record('claim', { nonce: '', holders }) };
    this.cluster.claims.set(slimClaim({ metadata: { name: claimName(node), uid: node, annotations } }));
  }

  /** The nodes that filter would pass, or its reason for passing none. */
  filter(name: string, offered = [...this.cluster.nodeInfos.keys()]): readonly string[] | string {
    const pod = this.cluster.pods.get(name)!;
    const standing = standingOf(pod, this.view);
    if (takesSlots(standing.group)) Array.from(schedule(standing.view, { until: standing.group }));
    const decision = decide(standing, offered, this.cluster.nodeOf(name));
    if (decision.kind === 'reject') return whyWaiting(pod, this.view);
    return decision.kind === 'choice' ? decision.nodes : [decision.assignments[0].node];
  }
}
