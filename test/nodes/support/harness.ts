// What a test on real nodes imports. The cluster is up, with the chart installed, before jest starts.
import { randomUUID } from 'node:crypto';
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { afterAll, beforeAll, test } from '@jest/globals';
import { messageOf } from '../../../src/api/errors.js';
import { Api } from '../../../src/kube/api.js';
import { loadCredentials } from '../../../src/kube/credentials.js';
import { Client, type KubeObject } from '../../../src/sandbox/client.js';
import { conditionOf, PodWatch, type LivePod, type PodListener } from '../../../src/sandbox/pod-watch.js';
import { Workspace } from '../../../src/sandbox/workspace.js';
import type { ClusterEvent } from '../../support/cluster.js';
import { containersOf, type ContainerStatus } from '../../support/kubelet-stories.js';
import { kubectl, output } from '../../support/tools.js';
import { until as untilWithin } from '../../support/until.js';
import { BERTH_NAMESPACE } from './layout.js';
import { pidOf, PRIVATE_TAINT, RealNode } from './node.js';

export { conditionOf, hasEnded, isServing, type LivePod } from '../../../src/sandbox/pod-watch.js';
export * from '../../support/manifests.js';
export { throughout } from '../../support/until.js';
export { BERTH_NAMESPACE };

type Labels = Readonly<Record<string, string>>;

/** Lets a pod run on a node from `addNode`. */
export const ON_ADDED_NODE = { tolerations: [{ key: PRIVATE_TAINT, operator: 'Exists' }] };

const kubeconfig = process.env.BERTH_NODES_KUBECONFIG;
if (!kubeconfig) throw new Error('Run these tests with `npm run test:nodes`.');
const api = new Api(loadCredentials({ kubeconfig }));
const admin = new Client(api);
const watch = new PodWatch(api);
const workspace = new Workspace();

beforeAll(() => watch.start());
afterAll(async () => {
  watch.stop();
  api.close();
  await workspace.close();
});

/** Real containers are slow to start when many do at once, so this waits longer than the end-to-end tests do. */
export const until: typeof untilWithin = (description, check, timeoutMs = 120_000) =>
  untilWithin(description, check, timeoutMs);

/** A test in a namespace of its own. It runs beside the other scenarios of its file. */
export function scenario(name: string, body: (s: Scenario) => Promise<unknown>): void {
  test.concurrent(name, () => Scenario.run(body));
}

/** The same, for one that disturbs the whole cluster. A file of these runs them one by one. */
scenario.alone = (name: string, body: (s: Scenario) => Promise<unknown>): void => {
  test(name, () => Scenario.run(body));
};

/** The cluster as one test sees it. The methods that test/support/cluster.ts also has mean the same. */
export class Scenario {
  readonly api = api;
  private readonly cleanUps: (() => unknown)[] = [];
  private readonly listenerErrors: unknown[] = [];

  static async run(body: (s: Scenario) => Promise<unknown>): Promise<void> {
    const s = new Scenario(`test-${randomUUID().slice(0, 8)}`);
    await admin.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: s.namespace } });
    try {
      await until('the namespace has its service account', () => s.get('ServiceAccount', 'default'));
      await body(s);
      if (s.listenerErrors.length > 0) throw s.listenerErrors[0];
    } catch (error) {
      throw new Error(`${messageOf(error)}\n\n${await s.describe().catch(messageOf)}`, { cause: error });
    } finally {
      for (const cleanUp of s.cleanUps) await cleanUp();
      await admin.delete({ kind: 'Namespace', name: s.namespace });
    }
  }

  private constructor(readonly namespace: string) {}

  async create(...manifests: KubeObject[]): Promise<void> {
    for (const manifest of manifests) await admin.create(manifest, this.namespace);
  }

  get<T = KubeObject>(kind: string, name: string, namespace = this.namespace): Promise<T | undefined> {
    return admin.get<T>({ kind, name, namespace });
  }

  patch(kind: string, name: string, patch: object, subresource?: string): Promise<unknown> {
    return admin.patch({ kind, name, namespace: this.namespace }, patch, subresource);
  }

  delete(kind: string, name: string, namespace = this.namespace): Promise<void> {
    return admin.delete({ kind, name, namespace });
  }

  pods(labels: Labels = {}, namespace = this.namespace): LivePod[] {
    return watch.list(namespace, labels);
  }

  pod(name: string): LivePod | undefined {
    return this.pods().find((pod) => pod.metadata.name === name);
  }

  whyPending(name: string): string {
    return conditionOf(this.pod(name), 'PodScheduled')?.message ?? '';
  }

  /** Sees every change to the pods of this namespace, in order. If it throws, the test fails at its end. */
  onPod(listener: PodListener): void {
    const unsubscribe = watch.subscribe((pod, ...rest) => {
      try {
        if (pod.metadata.namespace === this.namespace) listener(pod, ...rest);
      } catch (error) {
        this.listenerErrors.push(error);
      }
    });
    this.cleanUps.push(unsubscribe);
  }

  events(name?: string): Promise<ClusterEvent[]> {
    const fieldSelector = name && `involvedObject.name=${name}`;
    return api.list<ClusterEvent>(`/api/v1/namespaces/${this.namespace}/events`, { fieldSelector });
  }

  async kubectl(...args: string[]): Promise<string> {
    return output(await kubectl(), [`--kubeconfig=${kubeconfig}`, `--namespace=${this.namespace}`, ...args]);
  }

  /** Makes a container that has no command of its own exit with this code. */
  async exit(pod: string, code: number, container?: string): Promise<void> {
    await until(`${pod} takes an exit code`, () => {
      const pipe = openSync(
        `/proc/${pidIn(this.pod(pod), container)}/root/tmp/exit`,
        constants.O_WRONLY | constants.O_NONBLOCK,
      );
      writeSync(pipe, `${code}\n`);
      closeSync(pipe);
      return true;
    });
  }

  /** A node for this test alone, which it may break. */
  async addNode(name: string): Promise<RealNode> {
    const node = new RealNode(workspace, { name, private: true });
    this.cleanUps.push(async () => (await this.get('Node', name)) && this.delete('Node', name));
    await node.start(admin, kubeconfig!);
    return node;
  }

  /** What someone would look at first after a failure. */
  private async describe(): Promise<string> {
    const logs = ['logs', `--namespace=${BERTH_NAMESPACE}`, '--selector=app.kubernetes.io/name=berth', '--prefix'];
    const reports = [['get', 'pods', '--output=wide'], ['events'], logs].map((args) => this.kubectl(...args));
    return (await Promise.all(reports)).join('\n');
  }
}

/** Of the named container, init containers included. By default, of the first main one. */
export function containerOf(
  pod: LivePod | undefined,
  name = pod?.spec.containers[0]?.name,
): ContainerStatus | undefined {
  return containersOf(pod).find((each) => each.name === name);
}

/** The first process of a running container. */
export function pidIn(pod: LivePod | undefined, container?: string): number {
  const status = containerOf(pod, container);
  if (!status?.state.running) throw new Error('the container is not running');
  return pidOf(pod!.spec.nodeName!, status.containerID!);
}
