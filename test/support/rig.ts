import { mergeSettings, type Berth, type BerthOptions, type Settings } from '../../src/sandbox/berth.js';
import { findBinaries } from '../../src/sandbox/binaries.js';
import type { Component } from '../../src/sandbox/component.js';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';
import { Sandbox } from '../../src/sandbox/sandbox.js';
import type { Scheduler, SchedulerOptions } from '../../src/sandbox/scheduler.js';
import { MAIN } from './tools.js';

/** After a kill -9, reconcilers resume when the dead process's Lease has run out. */
const TEST_SETTINGS = { election: { leaseDuration: '4s' } };

export interface ClusterOptions {
  /** Berth's config, as in its file. */
  readonly config?: Settings;
  /** Each test starts with these nodes and no others. */
  readonly nodes?: readonly NodeOptions[];
  /** False starts neither Berth nor its kube-scheduler. */
  readonly berth?: boolean;
  /** Berth serves its webhook, which stays registered for all the tests. */
  readonly webhook?: boolean;
  /** For Berth's kube-scheduler, whose leader election is off unless it is asked for. */
  readonly scheduler?: SchedulerOptions;
  /** Also runs a default-scheduler. */
  readonly stockScheduler?: boolean | SchedulerOptions;
  /** More flags for the API server, such as feature gates. */
  readonly apiServerFlags?: readonly string[];
  /** False saves the memory and time of keeping every pod, and leaves `pods` and `onPod` empty. */
  readonly watchPods?: boolean;
}

/** The processes of a test cluster. */
export class Rig {
  sandbox!: Sandbox;
  berth!: Berth;
  scheduler!: Scheduler;
  stockScheduler!: Scheduler;
  private extras: Component[] = [];
  private schedulerBasis = '';

  constructor(protected readonly options: ClusterOptions) {}

  get plane(): ControlPlane {
    return this.sandbox.plane;
  }

  /** Another running Berth. Nothing calls it until it is given to `addScheduler`. */
  async addBerth(options: BerthOptions = {}): Promise<Berth> {
    return this.startExtra(await this.defineBerth(options));
  }

  /** Another running kube-scheduler. Without leader election, it works at the same time as the first. */
  async addScheduler(berth: Berth, options: SchedulerOptions = {}): Promise<Scheduler> {
    return this.startExtra(await this.sandbox.scheduler(berth, { leaderElect: false, ...options }));
  }

  /** Restarts Berth with these changes to its config, and kube-scheduler too if they change its own. */
  async configure(changes: Settings): Promise<void> {
    await this.berth.start(changes);
    await this.alignScheduler();
  }

  protected async startProcesses(): Promise<void> {
    const { scheduler, stockScheduler } = this.options;
    this.sandbox = await Sandbox.create(await findBinaries());
    this.plane.apiServerFlags.push(...(this.options.apiServerFlags ?? []));
    await this.sandbox.start();
    this.berth = await this.defineBerth({ webhook: this.options.webhook });
    this.scheduler = await this.sandbox.scheduler(this.berth, { leaderElect: false, ...scheduler });
    this.stockScheduler = await this.sandbox.stockScheduler({
      leaderElect: false,
      ...(typeof stockScheduler === 'object' ? stockScheduler : {}),
    });
    await this.startSchedulers();
    if (this.options.webhook) await this.sandbox.registerWebhook(this.berth);
  }

  /** Undoes what a test did to the control plane, and ends the processes that it added. */
  protected async restoreControlPlane(): Promise<void> {
    await Promise.all(this.extras.splice(0).map((extra) => extra.stop()));
    for (const component of [this.plane.etcd, this.plane.apiServer, this.plane.controllerManager]) {
      component.resume();
      await component.start();
    }
  }

  /** Leaves running what the options ask for, as they ask for it, and nothing else. */
  protected async startSchedulers(): Promise<void> {
    const { berth = true, stockScheduler } = this.options;
    for (const component of [this.berth, this.scheduler, this.stockScheduler]) component.resume();
    await Promise.all([
      berth ? this.berth.start({}) : this.berth.stop(),
      berth ? this.scheduler.launch() : this.scheduler.kill(),
      stockScheduler ? this.stockScheduler.start() : this.stockScheduler.kill(),
      this.plane.controllerManager.start(),
    ]);
    if (berth) await this.alignScheduler();
  }

  private async alignScheduler(): Promise<void> {
    const { schedulerName, scoring, kubeScheduler, tls } = this.berth.config;
    const basis = JSON.stringify([schedulerName, scoring, kubeScheduler, tls]);
    if (this.schedulerBasis !== '' && basis !== this.schedulerBasis) await this.scheduler.kill();
    this.schedulerBasis = basis;
    await this.scheduler.start();
  }

  private defineBerth(options: BerthOptions): Promise<Berth> {
    const config = mergeSettings(mergeSettings(TEST_SETTINGS, this.options.config ?? {}), options.config ?? {});
    return this.sandbox.berth({ main: MAIN, ...options, config });
  }

  private async startExtra<T extends Component>(component: T): Promise<T> {
    this.extras.push(component);
    await component.start();
    return component;
  }
}
