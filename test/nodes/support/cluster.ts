// Starts the cluster, installs the chart and runs jest. Runs under isolate.sh, whose end stops everything.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../../src/api/errors.js';
import { findBinaries } from '../../../src/sandbox/binaries.js';
import { ControlPlane } from '../../../src/sandbox/control-plane.js';
import { Workspace } from '../../../src/sandbox/workspace.js';
import { helm, output, ROOT } from '../../support/tools.js';
import { IMAGES, TAG } from './images.js';
import { BERTH_NAMESPACE, CONFIG, NODES } from './layout.js';
import { OUTPUT } from './machine.js';
import { API_ADDRESS, startRouter } from './network.js';
import { RealNode } from './node.js';

const LOGS = join(OUTPUT, 'logs');
const workspace = new Workspace();

async function step<T>(what: string, work: () => Promise<T>): Promise<T> {
  const started = performance.now();
  const result = await work();
  console.error(`${what} (${Math.round((performance.now() - started) / 1000)} s)`);
  return result;
}

async function startControlPlane(): Promise<ControlPlane> {
  await startRouter();
  const plane = await ControlPlane.create(workspace, await findBinaries(), { address: API_ADDRESS, port: 443 });
  await plane.startApi();
  await plane.controllerManager.start();
  return plane;
}

/** The chart leaves Berth's own pods to the cluster's scheduler. */
function startDefaultScheduler({ binaries }: ControlPlane, kubeconfig: string): void {
  const flags = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
  workspace.spawn(binaries['kube-scheduler'], flags, 'ignore');
}

async function installChart({ binaries }: ControlPlane, kubeconfig: string): Promise<void> {
  const values = {
    image: { repository: IMAGES.berth, tag: TAG },
    kubeScheduler: { image: { repository: IMAGES.scheduler, tag: TAG } },
    nodeSelector: { 'example.com/berth': 'true' },
    config: CONFIG,
  };
  const target = [`--kubeconfig=${kubeconfig}`, `--namespace=${BERTH_NAMESPACE}`];
  const install = ['install', 'berth', join(ROOT, 'deploy/chart'), '--create-namespace', '--values=-'];
  await output(await helm(), [...install, ...target], { input: JSON.stringify(values) });
  const kubectl = (...args: string[]) => output(binaries.kubectl, [...args, ...target]);
  try {
    await kubectl('rollout', 'status', 'deployment/berth', '--timeout=100s');
  } catch (error) {
    console.error(await kubectl('describe', 'pods'));
    console.error(await kubectl('logs', '--selector=app.kubernetes.io/name=berth', '--all-containers', '--prefix'));
    throw error;
  }
}

async function runJest(kubeconfig: string): Promise<number> {
  const args = ['run', '--silent', 'jest', '--', '--config=test/nodes/jest.config.js', ...process.argv.slice(2)];
  const env = { ...process.env, BERTH_NODES_KUBECONFIG: kubeconfig };
  const [code] = (await once(spawn('npm', args, { cwd: ROOT, env, stdio: 'inherit' }), 'exit')) as [number | null];
  return code ?? 1;
}

let exitCode = 1;
rmSync(LOGS, { recursive: true, force: true });
try {
  const plane = await step('Started the control plane', startControlPlane);
  const kubeconfig = plane.kubeconfig('admin', plane.tokens.admin);
  startDefaultScheduler(plane, kubeconfig);
  await step(`Started ${NODES.length} nodes`, () =>
    Promise.all(NODES.map((options) => new RealNode(workspace, options).start(plane.admin, kubeconfig))),
  );
  await step('Installed the chart', () => installChart(plane, kubeconfig));
  exitCode = await runJest(kubeconfig);
} catch (error) {
  console.error(`${messageOf(error)}\nThe logs are in ${LOGS}`);
}
cpSync(workspace.root, LOGS, { recursive: true, filter: (path) => path === workspace.root || path.endsWith('.log') });
process.exit(exitCode);
