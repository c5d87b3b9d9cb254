import { hasCode, type Api } from '../../src/kube/api.js';
import type { Labels, RawEvent } from '../../src/api/manifest.js';
import { ledgerName } from '../../src/cache/ledger.js';
import { parseManifests, type Address, type KubeObject } from '../../src/sandbox/client.js';
import type { User } from '../../src/sandbox/control-plane.js';
import type { Kubelet } from '../../src/sandbox/kubelet.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';
import { conditionOf, PodWatch, type LivePod, type PodListener } from '../../src/sandbox/pod-watch.js';
import { inParallel } from '../../src/sandbox/wait.js';
import { describeCluster } from './describe.js';
import { pod } from './manifests.js';
import { Rig, type ClusterOptions } from './rig.js';
import { MAIN, output, run, type Result } from './tools.js';
import { until, witnesses } from './until.js';

export interface ClusterEvent extends RawEvent {
  readonly type: string;
  readonly count?: number;
  readonly involvedObject: { readonly kind: string; readonly name: string; readonly uid?: string };
}

const WORKLOADS = ['CronJob', 'Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'Job'];

/** Starts a cluster outside jest, as the benchmarks do. The caller stops it. */
export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const cluster = new Cluster(options);
  try {
    await cluster.start();
    await cluster.prepare();
  } catch (error) {
    await cluster.stop();
    throw error;
  }
  return cluster;
}

/** A real control plane with Berth, as a test sees it. Names are those of the current test's namespace. */
export class Cluster extends Rig {
  namespace = 'default';
  private watch!: PodWatch;
  private namespaceCount = 0;
  private namespaces: string[] = [];
  private clusterObjects: Address[] = [];
  private subscriptions: (() => void)[] = [];
  private listenerErrors: unknown[] = [];
  private readonly witness = () => describeCluster(this);

  get api(): Api {
    return this.plane.admin.api;
  }

  get kubelet(): Kubelet {
    return this.sandbox.kubelet;
  }

  async start(): Promise<void> {
    await this.startProcesses();
    this.watch = new PodWatch(this.plane.connect(this.plane.tokens.admin));
    if (this.options.watchPods ?? true) await this.watch.start();
    witnesses.add(this.witness);
  }

  async stop(): Promise<void> {
    witnesses.delete(this.witness);
    // Either may be unset after a failed start.
    this.watch?.stop();
    await this.sandbox?.stop();
  }

  /** A fresh namespace and the nodes of the options. */
  async prepare(): Promise<void> {
    this.namespace = this.kubelet.namespace = await this.addNamespace();
    await this.addNodes(this.options.nodes ?? []);
  }

  /** Removes what was made since `prepare`, and puts every process back as it was. */
  async reset(): Promise<void> {
    for (const unsubscribe of this.subscriptions.splice(0)) unsubscribe();
    await this.restoreControlPlane();
    const remove = (address: Address, options?: object) =>
      this.plane.admin.delete(address, options).catch((error: unknown) => {
        if (!hasCode(error, 404)) throw error;
      });
    await inParallel(this.namespaces.splice(0), async (namespace) => {
      // Nothing can be created in a namespace that is being deleted, but its controller takes seconds to empty it.
      await remove({ kind: 'Namespace', name: namespace });
      await Promise.all(WORKLOADS.map((kind) => remove({ kind, namespace })));
      const empty = async () => {
        await remove({ kind: 'Pod', namespace }, { gracePeriodSeconds: 0 });
        const left = await this.plane.admin.list({ kind: 'Pod', namespace });
        await inParallel(left, ({ metadata: { name } }) =>
          this.plane.admin.patch({ kind: 'Pod', namespace, name }, { metadata: { finalizers: null } }),
        );
        return left.length === 0 && this.watch.list(namespace).length === 0;
      };
      await until(`the pods of ${namespace} are gone`, empty, 300_000);
    });
    const nodes = await this.list('Node');
    await inParallel(nodes, ({ metadata: { name } }) => remove({ kind: 'Node', name }));
    await inParallel(this.clusterObjects.splice(0), (address) => remove(address));
    // Or this test's evictions would count against the next one's limits.
    await remove({ kind: 'Lease', namespace: this.berth.config.namespace, name: ledgerName(this.berth.config) });
    await until('the nodes are gone', () => !nodes.some(({ metadata }) => this.kubelet.hasNode(metadata.name ?? '')));
    await this.startSchedulers();
    const errors = this.listenerErrors.splice(0);
    if (errors.length > 0) throw errors[0];
  }

  /** Another namespace for this test. */
  async addNamespace(labels: Labels = {}): Promise<string> {
    const name = `test-${++this.namespaceCount}`;
    await this.plane.createNamespace(name, labels);
    this.namespaces.push(name);
    return name;
  }

  addNodes(...nodes: (NodeOptions | readonly NodeOptions[])[]): Promise<void> {
    return this.sandbox.addNodes(nodes.flat());
  }

  /** Creates an object of any kind. A new pod is in `pods()` by the time this returns. */
  async create<T = KubeObject>(manifest: KubeObject): Promise<T> {
    let seen = !(manifest.kind === 'Pod' && (this.options.watchPods ?? true));
    const uids = new Set<string | undefined>();
    const unsubscribe = seen ? undefined : this.watch.subscribe((pod) => uids.add(pod.metadata.uid));
    try {
      const created = await this.plane.admin.create(manifest, this.namespace);
      const { name = '', uid } = created.metadata;
      if (manifest.kind === 'Namespace') this.namespaces.push(name);
      else if (!(await this.plane.admin.isNamespaced(manifest.kind))) {
        this.clusterObjects.push({ kind: manifest.kind, name });
      }
      if (manifest.kind === 'PriorityClass') await this.untilAdmitted(name, manifest.value);
      await until(`pod ${name} is seen`, () => (seen ||= uids.has(uid)));
      return created as T;
    } finally {
      unsubscribe?.();
    }
  }

  /** Admission reads the classes from a cache, which can lag behind their creation. */
  private async untilAdmitted(priorityClassName: string, priority: unknown): Promise<void> {
    const probe = pod('probe', { spec: { schedulerName: 'none', priorityClassName } });
    const admit = () => this.api.create<LivePod>('/api/v1/namespaces/default/pods?dryRun=All', probe);
    await until(`admission knows ${priorityClassName}`, async () => (await admit()).spec.priority === priority);
  }

  /** Creates many at once, in no particular order. */
  createAll(manifests: readonly KubeObject[]): Promise<KubeObject[]> {
    return inParallel(manifests, (manifest) => this.create(manifest));
  }

  /** Creates the documents of some YAML, in order. */
  async apply(yaml: string): Promise<void> {
    for (const manifest of parseManifests(yaml)) await this.create(manifest);
  }

  get<T = KubeObject>(kind: string, name: string, namespace = this.namespace): Promise<T | undefined> {
    return this.plane.admin.get<T>({ kind, name, namespace });
  }

  async list<T = KubeObject>(kind: string, labels: Labels = {}, namespace = this.namespace): Promise<T[]> {
    return (await this.plane.admin.list({ kind, namespace }, labels)) as T[];
  }

  /** A strategic merge patch. */
  patch<T = KubeObject>(kind: string, name: string, patch: object, subresource?: string): Promise<T> {
    return this.plane.admin.patch<T>({ kind, name, namespace: this.namespace }, patch, subresource);
  }

  delete(kind: string, name: string, deleteOptions?: object): Promise<void> {
    return this.plane.admin.delete({ kind, name, namespace: this.namespace }, deleteOptions);
  }

  /** From a watch, so it costs nothing and may be a moment behind. */
  pods(labels: Labels = {}, namespace = this.namespace): LivePod[] {
    return this.watch.list(namespace, labels);
  }

  allPods(): LivePod[] {
    return this.watch.list();
  }

  pod(name: string): LivePod | undefined {
    return this.pods().find((pod) => pod.metadata.name === name);
  }

  nodeOf(name: string): string | undefined {
    return this.pod(name)?.spec.nodeName;
  }

  /** What kube-scheduler last said about a pod that it could not place. */
  whyPending(name: string): string {
    return conditionOf(this.pod(name), 'PodScheduled')?.message ?? '';
  }

  /** Sees every change to every pod, in order, until the test ends. If it throws, the test fails then. */
  onPod(listener: PodListener): () => void {
    const unsubscribe = this.watch.subscribe((...change) => {
      try {
        listener(...change);
      } catch (error) {
        this.listenerErrors.push(error);
      }
    });
    this.subscriptions.push(unsubscribe);
    return unsubscribe;
  }

  /** The Events of the objects with this name, or all of the namespace, oldest first. */
  async events(name?: string, namespace = this.namespace): Promise<ClusterEvent[]> {
    const events = await this.api.list<ClusterEvent>(`/api/v1/namespaces/${namespace}/events`, {
      fieldSelector: name && `involvedObject.name=${name}`,
    });
    return events.sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion));
  }

  /** The path of a kubeconfig whose namespace is the test's. */
  kubeconfig(user: User = 'admin'): string {
    return this.plane.kubeconfig(user, this.plane.tokens[user], { namespace: this.namespace });
  }

  /** Gives a user a ClusterRole, such as edit, in the test's namespace. */
  async grant(user: User, role: string): Promise<void> {
    const apiGroup = 'rbac.authorization.k8s.io';
    await this.create({
      apiVersion: `${apiGroup}/v1`,
      kind: 'RoleBinding',
      metadata: { name: `${user}-${role}` },
      roleRef: { apiGroup, kind: 'ClusterRole', name: role },
      subjects: [{ apiGroup, kind: 'User', name: user }],
    });
  }

  /** Its standard output. Throws if it fails. */
  kubectl(...args: string[]): Promise<string> {
    const env = { KUBECONFIG: this.kubeconfig(), KUBECACHEDIR: `${this.plane.workspace.root}/kubectl-cache` };
    return output(this.plane.binaries.kubectl, args, { env });
  }

  /** Runs `berth` with the admin's kubeconfig. */
  cli(...args: string[]): Promise<Result> {
    return this.cliAs('admin', ...args);
  }

  cliAs(user: User, ...args: string[]): Promise<Result> {
    return run(process.execPath, [MAIN, ...args], { env: { KUBECONFIG: this.kubeconfig(user) } });
  }
}
