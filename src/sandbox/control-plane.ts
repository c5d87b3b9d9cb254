import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { readFileSync, statfsSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { Api, hasCode } from '../kube/api.js';
import { pathOf } from '../api/refs.js';
import type { Binaries } from './binaries.js';
import { Client } from './client.js';
import { Component } from './component.js';
import { freePort, LOOPBACK } from './ports.js';
import { probe } from './probe.js';
import type { Workspace } from './workspace.js';

/** Only admin has any rights until a role is bound to one of the others. */
const USERS = ['admin', 'alice', 'bob', 'carol'] as const;
export type User = (typeof USERS)[number];

const CONTROLLERS_OFF = ['ttl', 'attachdetach', 'horizontalpodautoscaling', 'serviceaccount-token'];
const SHARED_MEMORY = '/dev/shm';

export interface KubeconfigOptions {
  readonly namespace?: string | undefined;
  /** Another address for the same API server, such as a proxy that has its certificate. */
  readonly server?: string | undefined;
}

/** Where real kubelets and their pods reach the API server. */
export interface NodeNetwork {
  readonly address: string;
  readonly port: number;
}

/** A real etcd, kube-apiserver and kube-controller-manager. Without a `NodeNetwork`, on loopback and for simulated nodes. */
export class ControlPlane {
  readonly etcd: Component;
  readonly apiServer: Component;
  readonly controllerManager: Component;
  readonly etcdUrl: string;
  readonly server: string;
  /** The API server's own certificate with its CA, and its key. Both exist once it has started. */
  readonly certFile: string;
  readonly keyFile: string;
  readonly admin: Client;
  readonly tokens = Object.fromEntries(USERS.map((user) => [user, randomBytes(24).toString('hex')])) as Readonly<
    Record<User, string>
  >;
  /** More flags for the API server's next start, such as feature gates. */
  readonly apiServerFlags: string[] = [];
  private readonly connections: Api[] = [];

  static async create(workspace: Workspace, binaries: Binaries, network?: NodeNetwork): Promise<ControlPlane> {
    const [etcd, peer, api, controllers] = await Promise.all([freePort(), freePort(), freePort(), freePort()]);
    return new ControlPlane(workspace, binaries, { etcd, peer, api: network?.port ?? api, controllers }, network);
  }

  private constructor(
    readonly workspace: Workspace,
    readonly binaries: Binaries,
    ports: Readonly<Record<'etcd' | 'peer' | 'api' | 'controllers', number>>,
    private readonly network: NodeNetwork | undefined,
  ) {
    const etcdUrl = (this.etcdUrl = `http://${LOOPBACK}:${ports.etcd}`);
    this.server = `https://${network?.address ?? LOOPBACK}:${ports.api}`;
    this.certFile = join(workspace.root, 'apiserver.crt');
    this.keyFile = join(workspace.root, 'apiserver.key');
    this.admin = new Client(this.connect(this.tokens.admin));
    this.etcd = this.defineEtcd(etcdUrl, `http://${LOOPBACK}:${ports.peer}`);
    this.apiServer = this.defineApiServer(etcdUrl, ports.api);
    // Simulated nodes send no heartbeats, so the node lifecycle controller would declare them all dead.
    const controllersOff = network ? CONTROLLERS_OFF : ['nodelifecycle', ...CONTROLLERS_OFF];
    this.controllerManager = new Component(workspace, {
      name: 'kube-controller-manager',
      command: () => [
        binaries['kube-controller-manager'],
        ...this.servingFlags(ports.controllers),
        `--kubeconfig=${this.kubeconfig('controller-manager', this.tokens.admin)}`,
        `--controllers=*,${controllersOff.map((name) => `-${name}`).join(',')}`,
        ...(network ? [`--root-ca-file=${this.certFile}`, '--node-monitor-grace-period=20s'] : []),
        `--flex-volume-plugin-dir=${join(workspace.root, 'volume-plugins')}`,
        '--leader-elect=false',
        '--kube-api-qps=2000',
        '--kube-api-burst=4000',
      ],
      ready: async () => (await this.statusOf(ports.controllers, '/healthz')) === 200,
    });
  }

  /** Starts etcd and the API server. The controller manager can then start beside whatever comes next. */
  async startApi(): Promise<void> {
    await this.etcd.start();
    await this.apiServer.start();
  }

  /** A client with connections of its own. */
  connect(token: string): Api {
    const api = new Api({
      server: new URL(this.server),
      namespace: 'default',
      resolve: () => {
        const ca = readFileSync(this.certFile, 'utf8');
        return Promise.resolve({ ca, agent: new Agent({ ca }), headers: { authorization: `Bearer ${token}` } });
      },
    });
    this.connections.push(api);
    return api;
  }

  /** Writes a kubeconfig and returns its path. */
  kubeconfig(name: string, token: string, { namespace, server = this.server }: KubeconfigOptions = {}): string {
    return this.workspace.write(`${name}.kubeconfig`, {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'sandbox',
      clusters: [{ name: 'sandbox', cluster: { server, 'certificate-authority': this.certFile } }],
      users: [{ name, user: { token } }],
      contexts: [{ name: 'sandbox', context: { cluster: 'sandbox', user: name, namespace } }],
    });
  }

  async serviceAccountToken(namespace: string, name: string): Promise<string> {
    const path = pathOf({ kind: 'ServiceAccount', namespace, name }, 'token');
    const request = { spec: { expirationSeconds: 365 * 86_400 } };
    return (await this.admin.api.create<{ status: { token: string } }>(path, request)).status.token;
  }

  /** With its default service account, which a pod needs and the controller manager adds only a moment later. */
  async createNamespace(name: string, labels: Readonly<Record<string, string>> = {}): Promise<void> {
    await this.admin.api.create(pathOf({ kind: 'Namespace' }), { metadata: { name, labels } });
    try {
      await this.admin.api.create(pathOf({ kind: 'ServiceAccount', namespace: name }), {
        metadata: { name: 'default' },
      });
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
    }
  }

  /** For a component that serves health and metrics. Sharing one certificate saves each of them making a key. */
  servingFlags(port: number): string[] {
    return [
      `--bind-address=${LOOPBACK}`,
      `--secure-port=${port}`,
      `--tls-cert-file=${this.certFile}`,
      `--tls-private-key-file=${this.keyFile}`,
      '--authorization-always-allow-paths=/healthz,/readyz,/livez,/metrics',
    ];
  }

  async statusOf(port: number, path: string): Promise<number> {
    return (await probe(`https://${LOOPBACK}:${port}${path}`, { ca: readFileSync(this.certFile) })).status;
  }

  disconnect(): void {
    for (const api of this.connections) api.close();
  }

  private defineEtcd(url: string, peerUrl: string): Component {
    const data = join(hasSharedMemory() ? this.workspace.folder(SHARED_MEMORY) : this.workspace.root, 'etcd');
    return new Component(this.workspace, {
      name: 'etcd',
      env: process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {},
      command: () => [
        this.binaries.etcd,
        `--data-dir=${data}`,
        `--listen-client-urls=${url}`,
        `--advertise-client-urls=${url}`,
        `--listen-peer-urls=${peerUrl}`,
        `--initial-advertise-peer-urls=${peerUrl}`,
        `--initial-cluster=default=${peerUrl}`,
        '--quota-backend-bytes=8000000000',
        // A lone member still waits out an election before it serves.
        '--heartbeat-interval=20',
        '--election-timeout=100',
      ],
      ready: async () => (await probe(`${url}/health`)).status === 200,
    });
  }

  private defineApiServer(etcdUrl: string, port: number): Component {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const signingKey = this.workspace.write(
      'accounts.key',
      privateKey.export({ type: 'sec1', format: 'pem' }).toString(),
    );
    const rows = USERS.map(
      (user) => `${this.tokens[user]},${user},${user}${user === 'admin' ? ',system:masters' : ''}\n`,
    );
    const tokenFile = this.workspace.write('tokens.csv', rows.join(''));
    return new Component(this.workspace, {
      name: 'kube-apiserver',
      command: () => [
        this.binaries['kube-apiserver'],
        `--etcd-servers=${etcdUrl}`,
        `--bind-address=${this.network?.address ?? LOOPBACK}`,
        `--advertise-address=${LOOPBACK}`,
        '--endpoint-reconciler-type=none',
        `--secure-port=${port}`,
        `--cert-dir=${this.workspace.root}`,
        `--token-auth-file=${tokenFile}`,
        '--authorization-mode=RBAC',
        `--service-account-key-file=${signingKey}`,
        `--service-account-signing-key-file=${signingKey}`,
        '--service-account-issuer=https://kubernetes.default.svc',
        '--service-cluster-ip-range=10.96.0.0/16',
        // Only the node lifecycle controller would remove the taint that this plugin puts on a new node.
        '--disable-admission-plugins=TaintNodesByCondition',
        '--kubelet-preferred-address-types=InternalIP',
        '--shutdown-watch-termination-grace-period=1s',
        '--profiling=false',
        // No kube-proxy runs, so it must call a webhook's pods and not their Service's address.
        ...(this.network ? ['--enable-aggregator-routing=true'] : []),
        ...this.apiServerFlags,
      ],
      ready: async () => {
        const headers = { authorization: `Bearer ${this.tokens.admin}` };
        return (await probe(`${this.server}/readyz`, { ca: readFileSync(this.certFile), headers })).status === 200;
      },
    });
  }
}

/** etcd syncs every write, which is free in memory. A container's shared memory is often too small for its log. */
function hasSharedMemory(): boolean {
  try {
    const { bavail, bsize } = statfsSync(SHARED_MEMORY);
    return bavail * bsize > 2 ** 31;
  } catch {
    return false;
  }
}
