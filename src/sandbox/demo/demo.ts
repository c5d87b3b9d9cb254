import { messageOf, UserError } from '../../api/errors.js';
import { MAIN, type Berth } from '../berth.js';
import { Client } from '../client.js';
import type { NodeOptions } from '../nodes.js';
import { PodWatch } from '../pod-watch.js';
import type { Sandbox } from '../sandbox.js';
import { waitFor } from '../wait.js';
import { colocate, requiredDuringExecution } from './colocation.js';
import { defragment } from './defragment.js';
import { dra } from './dra.js';
import { gang, gpuQueue } from './gpu.js';
import { lab } from './lab.js';
import { Narrator } from './narrator.js';
import { pairByLabels, pairByTemplate } from './pairs.js';
import { fairShare, reservation } from './sharing.js';
import { Stage, type Example } from './stage.js';
import { runAfterReady, runOnce } from './tasks.js';
import { ADMISSION, webhook } from './webhook.js';

const EXAMPLES = [
  gpuQueue,
  gang,
  fairShare,
  reservation,
  lab,
  pairByTemplate,
  pairByLabels,
  requiredDuringExecution,
  colocate,
  runOnce,
  runAfterReady,
  webhook,
  defragment,
  dra,
];

const WINDOWS_TAINT = { key: 'node.kubernetes.io/os', value: 'windows', effect: 'NoSchedule' };
const NODES: readonly NodeOptions[] = [
  ...['linux-1', 'linux-2', 'linux-3'].map((name) => ({ name })),
  ...['gpu-1', 'gpu-2'].map((name) => ({ name, gpus: 8 })),
  { name: 'windows-1', os: 'windows', taints: [WINDOWS_TAINT] },
];
const GRACE = '2s';
const RESERVE_AFTER = '3s';
const RBAC = 'rbac.authorization.k8s.io';

/** The named examples, or all of them. */
export function chooseExamples(names: readonly string[] | undefined): readonly Example[] {
  const known = EXAMPLES.map(({ name }) => name);
  const unknown = names?.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new UserError(`there is no example "${unknown}"; expected one of: ${known.join(', ')}`);
  return EXAMPLES.filter(({ name }) => names?.includes(name) ?? true);
}

/** A sandbox with Berth in it, which plays examples and tells what the cluster does. */
export class Demo {
  private readonly narrator: Narrator;
  private readonly pods: PodWatch;
  private readonly user: Client;
  private minor = 0;
  private readonly stopping = new AbortController();
  readonly stopped = this.stopping.signal;

  constructor(
    private readonly sandbox: Sandbox,
    private readonly print: (line: string) => void,
  ) {
    const { plane } = sandbox;
    this.narrator = new Narrator(print);
    this.pods = new PodWatch(plane.admin.api);
    this.user = new Client(plane.connect(plane.tokens.alice));
  }

  async start(): Promise<Berth> {
    const { sandbox } = this;
    const { plane } = sandbox;
    this.print('Starting etcd, kube-apiserver, kube-controller-manager, kube-scheduler and Berth on loopback.');
    await sandbox.start();
    await sandbox.addNodes(NODES);
    const config = {
      gpu: { order: 'fair', reserveAfter: RESERVE_AFTER, reclaimAfter: GRACE },
      evictor: { grace: GRACE },
      defragment: { enabled: true, after: GRACE },
      admission: ADMISSION,
    };
    const berth = await sandbox.berth({ webhook: true, config });
    const scheduler = await sandbox.scheduler(berth);
    await Promise.all([berth.start(), scheduler.start(), plane.controllerManager.start(), this.pods.start()]);
    await sandbox.registerWebhook(berth);
    this.narrator.listen(this.pods, plane.admin.api, this.stopping.signal);
    const { gitVersion } = await plane.admin.api.request<{ gitVersion: string }>('GET', '/version');
    this.minor = Number(gitVersion.split('.')[1]);
    this.print(`The control plane is real Kubernetes ${gitVersion}.`);
    this.print(`Berth defragments after ${GRACE}, evictor.grace is ${GRACE}, and its webhook has one policy.`);
    this.print(`Namespaces share the GPUs fairly, and a gang gets a reservation after ${RESERVE_AFTER}.`);
    this.print(`A job on lent GPUs may run for ${GRACE} before they are taken back.`);
    this.print(`The nodes are simulated: ${NODES.map(({ name }) => name).join(', ')}.`);
    this.print('No container runs: a pod whose command has "sleep 2" in it just ends after two seconds.');
    return berth;
  }

  /** Those that this version of Kubernetes can run. The others are named. */
  playable(examples: readonly Example[]): Example[] {
    return examples.filter(({ name, sinceMinor = 0 }) => {
      if (sinceMinor > this.minor) this.print(`The example ${name} is left out: it needs Kubernetes 1.${sinceMinor}.`);
      return sinceMinor <= this.minor;
    });
  }

  /** Whether the example did what it should. */
  async play(example: Example): Promise<boolean> {
    const { name, title } = example;
    this.print(`\n${title}`);
    let unsubscribe: (() => void) | undefined;
    try {
      const stage = new Stage(example, this.sandbox, this.user, this.pods, this.print);
      await this.prepare(name);
      this.narrator.focus(name);
      unsubscribe = this.pods.subscribe((pod) => {
        if (pod.metadata.namespace.startsWith(name)) stage.history.push(pod);
      });
      await example.play(stage);
      return true;
    } catch (error) {
      this.print(`  FAILED: ${messageOf(error)}`);
      return false;
    } finally {
      unsubscribe?.();
    }
  }

  /** Hands the cluster to the user, with a default-scheduler to compare against. */
  async open(berth: Berth, page: string): Promise<void> {
    const { plane } = this.sandbox;
    await (await this.sandbox.stockScheduler()).start();
    this.print(`
The cluster is still up, and what happens in it is shown here. In another terminal:

  export KUBECONFIG=${plane.kubeconfig('admin', plane.tokens.admin)}
  alias kubectl='${plane.binaries.kubectl}' berth='node ${MAIN}'
  berth status --all-namespaces

The live page is at ${page}
Berth's metrics are at ${berth.metricsUrl}/metrics and its log is ${berth.logFile}.
Press Ctrl-C to stop everything.
`);
    this.narrator.focus(undefined);
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.pods.stop();
    await this.sandbox.stop();
  }

  /** The examples are applied with the edit role, to show that they need no more. */
  private async prepare(namespace: string): Promise<void> {
    const { plane } = this.sandbox;
    await plane.createNamespace(namespace);
    await plane.admin.create({
      apiVersion: `${RBAC}/v1`,
      kind: 'RoleBinding',
      metadata: { name: 'alice-edit', namespace },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'edit' },
      subjects: [{ apiGroup: RBAC, kind: 'User', name: 'alice' }],
    });
    await waitFor('the edit role is in force', () =>
      Promise.all(['Pod', 'PodTemplate'].map((kind) => this.user.list({ kind, namespace }))),
    );
  }
}
