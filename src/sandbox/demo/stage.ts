import type { Labels } from '../../api/manifest.js';
import { readManifests, type Client, type KubeObject } from '../client.js';
import { isServing, type LivePod, type PodWatch } from '../pod-watch.js';
import type { Sandbox } from '../sandbox.js';
import { waitFor, type Truthy } from '../wait.js';

const EXAMPLES = new URL('../../../deploy/examples/', import.meta.url);
const STEP_TIMEOUT_MS = 45_000;

/** One file of deploy/examples, and the steps that show it doing what it should. A step that fails throws. */
export interface Example {
  readonly name: string;
  readonly title: string;
  /** The minor version of Kubernetes that it needs. Its file is in a folder of that name, which `kubectl apply -f` passes over. */
  readonly sinceMinor?: number;
  play(stage: Stage): Promise<void>;
}

/** What an example's steps work with: a namespace of its own, in which `user` has the edit role and no more. */
export class Stage {
  /** Every state that a pod has had, in order: in this namespace, and in those whose names begin like it. */
  readonly history: LivePod[] = [];
  readonly manifests: readonly KubeObject[];
  readonly namespace: string;
  private readonly file: string;

  constructor(
    { name, sinceMinor }: Example,
    readonly sandbox: Sandbox,
    private readonly user: Client,
    private readonly watch: PodWatch,
    private readonly print: (line: string) => void,
  ) {
    this.namespace = name;
    this.file = sinceMinor === undefined ? `${name}.yaml` : `1.${sinceMinor}/${name}.yaml`;
    this.manifests = readManifests(new URL(this.file, EXAMPLES));
  }

  async apply(): Promise<void> {
    this.act(`kubectl apply -n ${this.namespace} -f deploy/examples/${this.file}`);
    for (const manifest of this.manifests) await this.create(manifest);
  }

  manifest(kind: string): KubeObject {
    const found = this.manifests.find((manifest) => manifest.kind === kind);
    if (!found) throw new Error(`the example has no ${kind}`);
    return found;
  }

  async create(manifest: KubeObject): Promise<void> {
    await this.user.create(manifest, this.namespace);
  }

  list(kind: string): Promise<KubeObject[]> {
    return this.user.list({ kind, namespace: this.namespace });
  }

  async scale(name: string, replicas: number): Promise<void> {
    this.act(`kubectl scale deployment ${name} --replicas ${replicas}`);
    await this.user.patch({ kind: 'Deployment', namespace: this.namespace, name }, { spec: { replicas } });
  }

  async cordon(name: string, unschedulable: boolean): Promise<void> {
    this.act(`kubectl ${unschedulable ? 'cordon' : 'uncordon'} ${name}`);
    await this.sandbox.plane.admin.patch({ kind: 'Node', name }, { spec: { unschedulable } });
  }

  /** Deletes a Deployment's pod, and returns the one that takes its place. */
  async replace(pod: LivePod): Promise<LivePod> {
    const { name, labels } = pod.metadata;
    this.act(`kubectl delete pod ${name}`);
    await this.user.delete({ kind: 'Pod', namespace: this.namespace, name });
    return this.serving(labels?.app ?? '', pod);
  }

  pods(labels?: Labels): LivePod[] {
    return this.watch.list(this.namespace, labels);
  }

  /** The latest state of a pod that still exists. */
  current(pod: LivePod): LivePod | undefined {
    return this.pods().find(({ metadata }) => metadata.uid === pod.metadata.uid);
  }

  /** Waits for a Ready pod with this `app` label. */
  serving(app: string, otherThan?: LivePod): Promise<LivePod> {
    return this.until(`${otherThan ? 'a new' : 'a'} pod of ${app} is Ready`, () =>
      this.pods({ app }).find((pod) => isServing(pod) && pod.metadata.uid !== otherThan?.metadata.uid),
    );
  }

  /** Whether `first` had been true of some pod before `second` was true of any. */
  inOrder(first: (pod: LivePod) => unknown, second: (pod: LivePod) => unknown): boolean {
    const at = this.history.findIndex(first);
    return at >= 0 && at < this.history.findIndex(second);
  }

  until<T>(description: string, check: () => T | Promise<T>): Promise<Truthy<T>> {
    return waitFor(description, check, { timeoutMs: STEP_TIMEOUT_MS });
  }

  /** Shows what the demo itself does to the cluster. */
  act(text: string): void {
    this.print(`  > ${text}`);
  }

  check(claim: string, holds: boolean): void {
    if (!holds) throw new Error(`it is not true that ${claim}`);
    this.print(`  ok: ${claim}`);
  }
}
