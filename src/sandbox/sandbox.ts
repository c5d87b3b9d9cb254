import { readFileSync } from 'node:fs';
import { withQuery } from '../kube/api.js';
import { pathOf } from '../api/refs.js';
import { schedulerConfig } from '../config/scheduler-config.js';
import { webhookConfig } from '../config/webhook-config.js';
import { guardConfig } from '../config/webhook-guard.js';
import { PLUGINS } from '../plugins/registry.js';
import { Berth, BERTH_ACCOUNT, BERTH_NAMESPACE, mergeSettings, type BerthOptions } from './berth.js';
import type { Binaries } from './binaries.js';
import { readManifests, type KubeObject } from './client.js';
import { ControlPlane } from './control-plane.js';
import { Kubelet } from './kubelet.js';
import { nodeManifest, type NodeOptions } from './nodes.js';
import { freePort } from './ports.js';
import { Scheduler, stockSettings, type SchedulerOptions, type SchedulerSettings } from './scheduler.js';
import { inParallel, waitFor } from './wait.js';
import { Workspace } from './workspace.js';

const MANIFESTS = new URL('../../deploy/manifests/', import.meta.url);

/** A real control plane with simulated nodes, to which Berths and kube-schedulers are added. */
export class Sandbox {
  readonly kubelet: Kubelet;
  private readonly names = new Map<string, number>();
  private token = '';

  /** Nothing runs until `start`. */
  static async create(binaries: Binaries): Promise<Sandbox> {
    return new Sandbox(await ControlPlane.create(new Workspace(), binaries));
  }

  private constructor(readonly plane: ControlPlane) {
    this.kubelet = new Kubelet(plane.connect(plane.tokens.admin));
  }

  /** Of the chart's service account, so that a right missing from the chart is missing here too. */
  get berthToken(): string {
    return this.token;
  }

  /** The controller manager is launched but may not be ready, so that Berth can start meanwhile. */
  async start(): Promise<void> {
    const { plane } = this;
    await plane.startApi();
    await plane.controllerManager.launch();
    for (const file of ['namespace.yaml', 'rbac.yaml']) {
      for (const object of readManifests(new URL(file, MANIFESTS))) await plane.admin.create(object, BERTH_NAMESPACE);
    }
    this.token = await plane.serviceAccountToken(BERTH_NAMESPACE, BERTH_ACCOUNT);
    await this.kubelet.start();
  }

  /** A Berth on ports of its own, not yet started. */
  async berth(options: BerthOptions = {}): Promise<Berth> {
    const name = this.uniqueName('berth');
    // The API server's own certificate is valid for loopback, and its file has its CA too.
    const { certFile, keyFile } = this.plane;
    return new Berth(this.plane.workspace, {
      ...options,
      config: mergeSettings(options.webhook ? { admission: { certFile, keyFile } } : {}, options.config ?? {}),
      name,
      kubeconfig: options.kubeconfig ?? this.plane.kubeconfig(name, this.token),
      port: await freePort(),
      metricsPort: await freePort(),
      admissionPort: await freePort(),
    });
  }

  /** Registers a running Berth's webhook, and waits until the API server calls it. */
  async registerWebhook(berth: Berth, ca = readFileSync(this.plane.certFile, 'utf8')): Promise<void> {
    for (const object of guardConfig(berth.config, PLUGINS)) await this.plane.admin.create(object as KubeObject);
    await this.plane.admin.create(webhookConfig(berth.config, { url: berth.admissionUrl, ca }));
    // It learns of the registration from a watch, a moment after the write.
    const path = withQuery(pathOf({ kind: 'PodTemplate', namespace: 'default' }), { dryRun: 'All' });
    const spec = { schedulerName: berth.config.schedulerName, containers: [{ name: 'probe', image: 'probe' }] };
    const calls = (): Promise<number> => berth.metric('berth_admission_requests_total');
    const before = await calls();
    await waitFor('the API server calls the webhook', async () => {
      await this.plane.admin.api.create(path, { metadata: { name: 'probe' }, template: { spec } });
      return (await calls()) > before;
    });
  }

  /** A kube-scheduler that calls this Berth, not yet started. Each start follows Berth's config of that moment. */
  async scheduler(berth: Berth, options: SchedulerOptions = {}): Promise<Scheduler> {
    const name = this.uniqueName('kube-scheduler');
    const kubeconfig = this.plane.kubeconfig(name, this.token);
    const generate = (): SchedulerSettings =>
      schedulerConfig(berth.config, { url: berth.url, kubeconfig }) as SchedulerSettings;
    return new Scheduler(this.plane, name, await freePort(), generate, options);
  }

  /** A default-scheduler that knows nothing of Berth, not yet started. */
  async stockScheduler(options: SchedulerOptions = {}): Promise<Scheduler> {
    const name = this.uniqueName('default-scheduler');
    const kubeconfig = this.plane.kubeconfig(name, this.plane.tokens.admin);
    return new Scheduler(this.plane, name, await freePort(), () => stockSettings(kubeconfig, 200), options);
  }

  async addNodes(nodes: readonly NodeOptions[]): Promise<void> {
    await inParallel(nodes, (node) => this.plane.admin.create(nodeManifest(node)));
    await waitFor('the new nodes are seen', () => nodes.every(({ name }) => this.kubelet.hasNode(name)));
  }

  /** Ends every process and removes every file. */
  async stop(): Promise<void> {
    this.kubelet.stop();
    this.plane.disconnect();
    await this.plane.workspace.close();
  }

  private uniqueName(base: string): string {
    const count = (this.names.get(base) ?? 0) + 1;
    this.names.set(base, count);
    return count === 1 ? base : `${base}-${count}`;
  }
}
