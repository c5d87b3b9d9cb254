import { fileURLToPath } from 'node:url';
import { parseConfig } from '../config/load.js';
import type { Config } from '../config/schema.js';
import { PLUGINS } from '../plugins/registry.js';
import { Component } from './component.js';
import { LOOPBACK } from './ports.js';
import { probe } from './probe.js';
import type { Workspace } from './workspace.js';

/** The `berth` command's script. */
export const MAIN = fileURLToPath(new URL('../cli/main.js', import.meta.url));

/** The namespace and service account of deploy/manifests. */
export const BERTH_NAMESPACE = 'berth-system';
export const BERTH_ACCOUNT = 'berth';

/** The content of a config file, such as `{ evictor: { grace: '1s' } }`. */
export type Settings = Readonly<Record<string, unknown>>;

export interface BerthOptions {
  readonly config?: Settings | undefined;
  /** The CLI's entry point. By default, the one that was built with this file. */
  readonly main?: string | undefined;
  /** By default, that of the chart's service account. */
  readonly kubeconfig?: string | undefined;
  /** Also serves the admission webhook, which `Sandbox.registerWebhook` then registers. */
  readonly webhook?: boolean | undefined;
  /** More flags for `berth serve`. */
  readonly flags?: readonly string[] | undefined;
  /** For Node itself, such as --cpu-prof. */
  readonly nodeArgs?: readonly string[] | undefined;
}

export interface BerthSetup extends BerthOptions {
  readonly name: string;
  readonly kubeconfig: string;
  readonly port: number;
  readonly metricsPort: number;
  readonly admissionPort: number;
}

/** A `berth serve` process. */
export class Berth extends Component {
  readonly metricsUrl: string;
  private readonly current: { settings: Settings };

  constructor(
    workspace: Workspace,
    private readonly setup: BerthSetup,
  ) {
    const current = { settings: mergeSettings({ namespace: BERTH_NAMESPACE }, setup.config ?? {}) };
    const metricsUrl = `http://${LOOPBACK}:${setup.metricsPort}`;
    super(workspace, {
      name: setup.name,
      command: () => [
        process.execPath,
        ...(setup.nodeArgs ?? []),
        setup.main ?? MAIN,
        'serve',
        `--config=${workspace.write(`${setup.name}.config.json`, current.settings)}`,
        `--kubeconfig=${setup.kubeconfig}`,
        `--listen=${LOOPBACK}:${setup.port}`,
        `--metrics-listen=${LOOPBACK}:${setup.metricsPort}`,
        ...(setup.webhook ? [`--admission-listen=${LOOPBACK}:${setup.admissionPort}`] : []),
        ...(setup.flags ?? []),
      ],
      ready: async () => (await probe(`${metricsUrl}/readyz`)).status === 200,
    });
    this.current = current;
    this.metricsUrl = metricsUrl;
  }

  /** Where kube-scheduler calls it. */
  get url(): string {
    return `${this.config.tls.certFile ? 'https' : 'http'}://${LOOPBACK}:${this.setup.port}`;
  }

  /** Where the API server calls it. */
  get admissionUrl(): string {
    return `https://${LOOPBACK}:${this.setup.admissionPort}`;
  }

  get config(): Config {
    return parseConfig(JSON.stringify(this.current.settings), `${this.name}'s config`, PLUGINS);
  }

  /** `changes` go on top of the first config, and hold for later starts. Other settings than now mean a restart. */
  override async start(changes?: Settings): Promise<void> {
    if (changes) {
      const settings = mergeSettings(mergeSettings({ namespace: BERTH_NAMESPACE }, this.setup.config ?? {}), changes);
      if (JSON.stringify(settings) !== JSON.stringify(this.current.settings)) await this.stop();
      this.current.settings = settings;
    }
    await super.start();
  }

  async isReady(): Promise<boolean> {
    const reply = await probe(`${this.metricsUrl}/readyz`).catch(() => undefined);
    return reply?.status === 200;
  }

  /** The text that Prometheus would scrape. */
  async metrics(): Promise<string> {
    return (await probe(`${this.metricsUrl}/metrics`)).body;
  }

  /** The sum of the series of this name that have these labels. */
  async metric(name: string, labels: Readonly<Record<string, string>> = {}): Promise<number> {
    const wanted = Object.entries(labels).map(([key, value]) => `${key}="${value}"`);
    let sum = 0;
    for (const line of (await this.metrics()).split('\n')) {
      const [, series, list = '', value] = /^(\w+)(?:\{(.*)\})? (\S+)$/.exec(line) ?? [];
      if (series === name && wanted.every((label) => list.split(',').includes(label))) sum += Number(value);
    }
    return sum;
  }
}

export function mergeSettings(base: Settings, changes: Settings): Settings {
  const merged = { ...base };
  for (const [key, value] of Object.entries(changes)) {
    const old = merged[key];
    merged[key] = isSection(old) && isSection(value) ? mergeSettings(old, value) : value;
  }
  return merged;
}

function isSection(value: unknown): value is Settings {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
