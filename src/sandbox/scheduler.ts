import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Component } from './component.js';
import type { ControlPlane } from './control-plane.js';
import { LOOPBACK } from './ports.js';
import { probe } from './probe.js';

/** A KubeSchedulerConfiguration. */
export interface SchedulerSettings {
  clientConnection: Record<string, unknown>;
  leaderElection: Record<string, unknown>;
  profiles: Record<string, unknown>[];
  extenders: Record<string, unknown>[];
  [field: string]: unknown;
}

export interface SchedulerOptions {
  /** Off makes a restart instant, and lets two schedulers of one name work at once. */
  readonly leaderElect?: boolean | undefined;
  /** More flags, such as feature gates. */
  readonly flags?: readonly string[] | undefined;
  /** Changes the generated config, in place, before each start. */
  readonly edit?: ((settings: SchedulerSettings) => void) | undefined;
}

/** A real kube-scheduler process. */
export class Scheduler extends Component {
  constructor(
    private readonly plane: ControlPlane,
    name: string,
    readonly port: number,
    generate: () => SchedulerSettings,
    { leaderElect = true, flags: more = [], edit }: SchedulerOptions,
  ) {
    super(plane.workspace, {
      name,
      command: () => {
        const settings = generate();
        settings.leaderElection.leaderElect = leaderElect;
        const program = plane.binaries['kube-scheduler'];
        const flags = settings.extenders.length > 0 ? adaptToVersion(settings, program) : [];
        edit?.(settings);
        const file = plane.workspace.write(`${name}.config.json`, settings);
        return [program, ...plane.servingFlags(port), `--config=${file}`, ...flags, ...more];
      },
      ready: async () => {
        const status = await plane.statusOf(port, '/readyz');
        // There is no /readyz before 1.31.
        return (status === 404 ? await plane.statusOf(port, '/healthz') : status) === 200;
      },
    });
  }

  async metrics(): Promise<string> {
    return (await probe(`https://${LOOPBACK}:${this.port}/metrics`, { ca: readFileSync(this.plane.certFile) })).body;
  }
}

/** Changes the settings as the chart does, and returns the flags to add. docs/reference/limits.md says why. */
function adaptToVersion(settings: SchedulerSettings, program: string): string[] {
  const minor = Number(/ v1\.(\d+)/.exec(execFileSync(program, ['--version'], { encoding: 'utf8' }))?.[1]);
  if (minor < 34) settings.podMaxBackoffSeconds = 1;
  return minor === 32 ? ['--feature-gates=SchedulerQueueingHints=false'] : [];
}

/** kube-scheduler as it comes, under the name default-scheduler. */
export function stockSettings(kubeconfig: string, qps: number): SchedulerSettings {
  return {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    clientConnection: { kubeconfig, qps, burst: qps * 2 },
    leaderElection: {},
    profiles: [{ schedulerName: 'default-scheduler' }],
    extenders: [],
  };
}
