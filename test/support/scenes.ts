// Several scenarios at once on one control plane, each with its own namespace and nodes.
import { messageOf } from '../../src/api/errors.js';
import type { KubeObject } from '../../src/sandbox/client.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';
import { hasEnded, isServing, type LivePod } from '../../src/sandbox/pod-watch.js';
import type { Cluster } from './cluster.js';
import { nodes } from './manifests.js';
import { output } from './tools.js';
import { until } from './until.js';

const PATIENCE_MS = 25_000;

interface Spec {
  nodeSelector?: object;
  template?: { spec: Spec };
}

export class Scene {
  private batches = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly title: string,
    readonly namespace: string,
  ) {}

  /** Only this scene's pods can use them. Returns their names. */
  async addNodes(...options: Omit<NodeOptions, 'name'>[]): Promise<string[]> {
    const added = nodes(`${this.namespace}-${this.batches++}`, options.length).map(({ name }, index) => ({
      ...options[index],
      name,
      labels: { ...options[index]?.labels, scene: this.namespace },
    }));
    await this.cluster.addNodes(added);
    return added.map(({ name }) => name);
  }

  /** In order. Pods, and those of workloads, are kept to the scene's nodes. */
  async create(...manifests: KubeObject[]): Promise<void> {
    for (const manifest of structuredClone(manifests)) {
      const own = manifest.spec as Spec | undefined;
      const spec = manifest.kind === 'Pod' ? own : own?.template?.spec;
      if (spec) spec.nodeSelector = { ...spec.nodeSelector, scene: this.namespace };
      await this.cluster.create({ ...manifest, metadata: { ...manifest.metadata, namespace: this.namespace } });
    }
  }

  /** The pods with this `app` label or name that are neither terminating nor finished. */
  live(app: string): LivePod[] {
    return this.cluster
      .pods({}, this.namespace)
      .filter(({ metadata }) => (metadata.labels?.app ?? metadata.name) === app && !metadata.deletionTimestamp)
      .filter((pod) => !hasEnded(pod));
  }

  /** Whether these very pods are still live. */
  keeps(...pods: LivePod[]): boolean {
    return pods.every(({ metadata: { labels, name = '', uid } }) =>
      this.live(labels?.app ?? name).some(({ metadata }) => metadata.uid === uid),
    );
  }

  /** Waits until the app's only live pod is serving, and is not the one that it should replace. */
  serving(app: string, replaced?: LivePod): Promise<LivePod> {
    return this.until(`${app} is serving`, () => {
      const [pod, ...others] = this.live(app);
      return pod && others.length === 0 && pod.metadata.uid !== replaced?.metadata.uid && isServing(pod) && pod;
    });
  }

  allServing(app: string, count: number): Promise<LivePod[]> {
    return this.until(`${count} of ${app} are serving`, () => {
      const pods = this.live(app);
      return pods.length === count && pods.every(isServing) && pods;
    });
  }

  /** Waits for a pod of the app that has no node and gives this reason. */
  pending(app: string, reason: string): Promise<LivePod> {
    return this.until(`${app} is Pending with "${reason}"`, () =>
      this.live(app).find(
        ({ spec, status }) => !spec.nodeName && status.conditions?.some(({ message }) => message?.includes(reason)),
      ),
    );
  }

  async messages(reason: string): Promise<string[]> {
    const events = await this.cluster.events(undefined, this.namespace);
    return events.filter((event) => event.reason === reason).map(({ message }) => message ?? '');
  }

  /** Waits for an Event, and returns its message. */
  event(reason: string, containing = ''): Promise<string> {
    return this.until(`there is a ${reason} Event with "${containing}"`, async () =>
      (await this.messages(reason)).find((message) => message.includes(containing)),
    );
  }

  async patch(kind: string, name: string, patch: object): Promise<void> {
    await this.cluster.plane.admin.patch({ kind, name, namespace: this.namespace }, patch);
  }

  label(kind: string, name: string, labels: Readonly<Record<string, string | null>>): Promise<void> {
    return this.patch(kind, name, { metadata: { labels } });
  }

  cordon(node: string, unschedulable = true): Promise<void> {
    return this.patch('Node', node, { spec: { unschedulable } });
  }

  delete(kind: string, name: string): Promise<void> {
    return this.cluster.plane.admin.delete({ kind, name, namespace: this.namespace });
  }

  kubectl(...args: string[]): Promise<string> {
    const { plane } = this.cluster;
    // A file of its own, so that no other scene rewrites it while kubectl reads it.
    const KUBECONFIG = plane.kubeconfig(this.namespace, plane.tokens.admin, { namespace: this.namespace });
    const env = { KUBECONFIG, KUBECACHEDIR: `${plane.workspace.root}/kubectl-cache` };
    return output(plane.binaries.kubectl, args, { env });
  }

  until<T>(description: string, check: () => T | Promise<T>) {
    return until(`${description} (${this.title}, in ${this.namespace})`, check, PATIENCE_MS);
  }
}

export const nameOf = (pod: LivePod): string => pod.metadata.name ?? '';
export const nodeOf = (pod: LivePod): string => pod.spec.nodeName ?? '';

/** Lets every scene run to its end, then fails with the titles of those that failed. */
export async function play(cluster: Cluster, scripts: Record<string, (scene: Scene) => Promise<void>>): Promise<void> {
  const failures = await Promise.all(
    Object.entries(scripts).map(async ([title, script]) =>
      script(new Scene(cluster, title, await cluster.addNamespace())).then(
        () => [],
        (error: unknown) => [`${title}: ${(error as Error).stack ?? messageOf(error)}`],
      ),
    ),
  );
  if (failures.flat().length > 0) throw new Error(failures.flat().join('\n\n'));
}
