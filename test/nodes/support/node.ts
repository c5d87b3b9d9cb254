import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RawNode } from '../../../src/api/manifest.js';
import { findKubelet } from '../../../src/sandbox/binaries.js';
import type { Client } from '../../../src/sandbox/client.js';
import { Component } from '../../../src/sandbox/component.js';
import { waitFor } from '../../../src/sandbox/wait.js';
import type { Workspace } from '../../../src/sandbox/workspace.js';
import { output } from '../../support/tools.js';
import { archiveOf, IMAGES, TAG, type Image } from './images.js';
import { CNI_PLUGINS } from './machine.js';
import { addressOf, connect, disconnect, podRangeOf } from './network.js';

const NODES = '/run/nodes';

/** A pod must tolerate this to run on a node that a test has added for itself. */
export const PRIVATE_TAINT = 'example.com/private';

export interface RealNodeOptions {
  readonly name: string;
  /** Beside `pause` and `app`. */
  readonly images?: readonly Image[];
  readonly labels?: Readonly<Record<string, string>>;
  readonly private?: boolean;
}

/** The first process of a running container, as this pid namespace numbers it. */
export function pidOf(node: string, containerID: string): number {
  const task = join(NODES, node, 'state/io.containerd.runtime.v2.task/k8s.io', containerID.replace(/^.*\//, ''));
  return Number(readFileSync(join(task, 'init.pid'), 'utf8'));
}

/** A kubelet and its containerd, in network, mount and UTS namespaces of their own. */
export class RealNode {
  readonly name: string;
  private readonly number = claimNumber();
  private readonly folder: string;
  private readonly socket: string;

  constructor(
    private readonly workspace: Workspace,
    private readonly options: RealNodeOptions,
  ) {
    this.name = options.name;
    this.folder = join(NODES, this.name);
    this.socket = join(this.folder, 'containerd.sock');
    mkdirSync(join(this.folder, 'cni'), { recursive: true });
  }

  /** Returns once pods can be scheduled on it. */
  async start(admin: Client, kubeconfig: string): Promise<void> {
    const pid = await this.startContainerd();
    await connect(this.number, pid);
    for (const image of ['pause', 'app', ...(this.options.images ?? [])] as const) {
      await output('ctr', [`--address=${this.socket}`, '--namespace=k8s.io', 'images', 'import', archiveOf(image)]);
    }
    const kubelet = await findKubelet();
    const labels = Object.entries(this.options.labels ?? {}).map((pair) => `--node-labels=${pair.join('=')}`);
    await new Component(this.workspace, {
      name: `${this.name}-kubelet`,
      command: () => [
        'nsenter',
        ...[`--target=${pid}`, '--net', '--mount', '--uts', kubelet],
        `--config=${this.write('kubelet.json', this.kubeletConfig())}`,
        `--kubeconfig=${kubeconfig}`,
        `--node-ip=${addressOf(this.number)}`,
        ...labels,
      ],
      ready: async () => {
        const node = await admin.get<RawNode>({ kind: 'Node', name: this.name });
        return !!node?.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
      },
    }).start();
    await waitFor(`${this.name} has lost the taints of a new node`, async () => {
      const node = await admin.get<RawNode>({ kind: 'Node', name: this.name });
      return (node?.spec?.taints ?? []).every(({ key }) => key === PRIVATE_TAINT);
    });
  }

  /** Pulls its network cable, for good. Its containers run on. */
  disconnect(): Promise<void> {
    return disconnect(this.number);
  }

  private async startContainerd(): Promise<number> {
    this.write('cni/pods.conflist', {
      cniVersion: '0.4.0',
      name: 'pods',
      plugins: [
        { type: 'ptp', ipam: { type: 'host-local', subnet: podRangeOf(this.number), routes: [{ dst: '0.0.0.0/0' }] } },
      ],
    });
    // A kubelet has fixed paths under both folders.
    const setUp = 'hostname "$0" && mount -t tmpfs tmpfs /var/lib && mount -t tmpfs tmpfs /var/log && exec "$@"';
    const containerd = new Component(this.workspace, {
      name: `${this.name}-containerd`,
      command: () => [
        'unshare',
        ...['--net', '--mount', '--uts', 'sh', '-c', setUp, this.name],
        ...['containerd', `--config=${this.write('containerd.toml', this.containerdConfig())}`],
      ],
      ready: async () => existsSync(this.socket),
    });
    await containerd.start();
    return containerd.pid!;
  }

  /** The machine's cgroups are read-only here, so containers get none. Only a rootless runc accepts that. */
  private containerdConfig(): string {
    const runc = this.write('runc', '#!/bin/sh\nexec runc --rootless=true "$@"\n');
    return `
      version = 2
      state = "${this.folder}/state"
      disabled_plugins = ["io.containerd.internal.v1.opt"]
      [grpc]
        address = "${this.socket}"
      [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "${IMAGES.pause}:${TAG}"
        disable_cgroup = true
        disable_apparmor = true
        restrict_oom_score_adj = true
      [plugins."io.containerd.grpc.v1.cri".cni]
        bin_dir = "${CNI_PLUGINS}"
        conf_dir = "${this.folder}/cni"
      [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = { BinaryName = "${runc}" }
    `;
  }

  private kubeletConfig(): object {
    return {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      containerRuntimeEndpoint: `unix://${this.socket}`,
      registerWithTaints: this.options.private ? [{ key: PRIVATE_TAINT, effect: 'NoSchedule' }] : [],
      // Nothing outside the run's namespaces can reach it.
      authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
      authorization: { mode: 'AlwaysAllow' },
      // A heartbeat every 3 s, so that a lost node can be noticed soon.
      nodeLeaseDurationSeconds: 12,
      // No DNS server runs. Without an address for one, every pod would get a warning.
      clusterDNS: ['10.96.0.10'],
      resolvConf: '',
      // The rest keeps it from managing a machine that is not its own.
      cgroupsPerQOS: false,
      enforceNodeAllocatable: [],
      failSwapOn: false,
      oomScoreAdj: 0,
      makeIPTablesUtilChains: false,
      localStorageCapacityIsolation: false,
      evictionHard: { 'memory.available': '0%' },
      imageGCHighThresholdPercent: 100,
      volumePluginDir: '/var/lib/kubelet/volume-plugins',
    };
  }

  private write(name: string, content: string | object): string {
    const file = join(this.folder, name);
    writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content), { mode: 0o700 });
    return file;
  }
}

/** Nodes are started by several processes, so the numbers that are taken are kept as folders. */
function claimNumber(): number {
  for (let number = 1; ; number++) {
    if (mkdirSync(join(NODES, `.${number}`), { recursive: true })) return number;
  }
}
