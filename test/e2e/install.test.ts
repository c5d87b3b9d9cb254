import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import type { V1Container, V1Deployment } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { Component } from '../../src/sandbox/component.js';
import { freePort, LOOPBACK } from '../../src/sandbox/ports.js';
import { probe } from '../../src/sandbox/probe.js';
import { CHART, docsBlock, HELM, IMAGE, repoPath } from '../support/deploy.js';
import { berth, isServing, nodes, pod, podTemplate, until, useCluster } from '../support/harness.js';
import { MAIN, output } from '../support/tools.js';

const c = useCluster({
  berth: false,
  stockScheduler: true,
  nodes: [...nodes('linux', 2, { gpus: 1 }), ...nodes('windows', 2, { os: 'windows', cpu: 64, taints: [] })],
});

const OWN_PODS = { 'app.kubernetes.io/name': 'berth' };

describe('helm', () => {
  // The sandbox already has the roles of a release named berth.
  const NAME = 'trial-berth';
  let home = '';
  const processes: Component[] = [];

  const helm = (...args: string[]): Promise<string> =>
    output(HELM, [...args, '--namespace', home], {
      env: { KUBECONFIG: c.kubeconfig(), KUBECACHEDIR: join(c.plane.workspace.root, 'helm-cache') },
    });

  async function install(values: object = {}): Promise<void> {
    home = await c.addNamespace({ 'pod-security.kubernetes.io/enforce': 'restricted' });
    await helm('install', 'trial', CHART, ...IMAGE, '--values', c.plane.workspace.write('values.json', values));
  }

  /** Does a kubelet's work for one installed pod: its files, commands and probes, on free loopback ports. */
  async function runPod(): Promise<{ scheduler: Component; probes: () => Promise<number[]> }> {
    const { plane } = c;
    const deployment = await c.get<V1Deployment>('Deployment', NAME, home);
    const spec = deployment?.spec?.template.spec;
    const [server, scheduler] = spec?.containers as [V1Container, V1Container];
    const token = await plane.serviceAccountToken(home, spec?.serviceAccountName ?? '');
    const kubeconfig = plane.kubeconfig(home, token);
    const folder = plane.workspace.folder(plane.workspace.root);
    const ports = { 8888: await freePort(), 9090: await freePort(), 10259: await freePort() } as Record<string, number>;
    const local = (text: string): string =>
      text
        .replaceAll(server.volumeMounts?.[0]?.mountPath ?? '', folder)
        .replace(/[\d.]+:(8888|9090)/g, (_address, port: string) => `${LOOPBACK}:${ports[port]}`)
        .replace('clientConnection:', `clientConnection:\n  kubeconfig: ${kubeconfig}`);
    const volume = await c.get<{ data: Record<string, string> }>(
      'ConfigMap',
      spec?.volumes?.[0]?.configMap?.name ?? '',
      home,
    );
    for (const [name, text] of Object.entries(volume?.data ?? {})) writeFileSync(join(folder, name), local(text));

    const statuses = (container: V1Container): Promise<number[]> =>
      Promise.all(
        [container.startupProbe, container.livenessProbe, container.readinessProbe]
          .flatMap((each) => each?.httpGet ?? [])
          .map(async ({ scheme = '', port, path }) => {
            const number = container.ports?.find(({ name }) => name === port)?.containerPort ?? port;
            const url = `${scheme.toLowerCase()}://${LOOPBACK}:${ports[number]}${path}`;
            return (await probe(url, { ca: readFileSync(plane.certFile) })).status;
          }),
      );
    const define = (container: V1Container, command: [string, ...string[]], flags: string[]): Component =>
      new Component(plane.workspace, {
        name: `${home}-${container.name}`,
        command: () => [...command, ...(container.args ?? []).map(local), ...flags],
        ready: async () => (await statuses(container)).every((status) => status === 200),
      });
    const started = [
      define(server, [process.execPath, MAIN], [`--kubeconfig=${kubeconfig}`]),
      define(
        scheduler,
        [plane.binaries['kube-scheduler']],
        [
          ...plane.servingFlags(ports[10259] ?? 0).filter((flag) => !flag.startsWith('--authorization')),
          `--authentication-kubeconfig=${kubeconfig}`,
          `--authorization-kubeconfig=${kubeconfig}`,
        ],
      ),
    ] as const;
    processes.push(...started);
    await Promise.all(started.map((each) => each.start()));
    return { scheduler: started[1], probes: async () => [...(await statuses(server)), ...(await statuses(scheduler))] };
  }

  const stopPod = () => Promise.all(processes.splice(0).map((each) => each.stop()));

  afterEach(async () => {
    await stopPod();
    await helm('uninstall', 'trial', '--ignore-not-found');
  });

  async function createClient(namespace: string): Promise<void> {
    for (const object of [
      podTemplate('solver'),
      pod('client', { annotations: berth({ 'server-template': 'solver' }) }),
    ]) {
      await c.create({ ...object, metadata: { ...object.metadata, namespace } });
    }
  }

  const namesTheValue = (): boolean => c.whyPending('client').includes('createWorkloads');

  test('two restricted pods start on different Linux nodes without Berth, and a config change replaces them', async () => {
    await install();
    const serving = () => c.pods(OWN_PODS, home).filter(isServing);
    await until('both pods serve', () => serving().length === 2);
    const first = serving();
    expect(first.map(({ spec }) => spec.nodeName).sort()).toEqual(['linux-1', 'linux-2']);

    await helm('upgrade', 'trial', CHART, '--reset-then-reuse-values', '--set', 'config.scoring=pack');
    const old = new Set(first.map(({ metadata }) => metadata.uid));
    await until('both are replaced', () => serving().filter(({ metadata }) => !old.has(metadata.uid)).length === 2);
  });

  test('the installed pod places GPU jobs, and uninstalling leaves them running and nothing else', async () => {
    await install({ config: { scoring: 'pack' } });
    const { scheduler, probes } = await runPod();
    expect(await probes()).toEqual([200, 200, 200, 200, 200]);
    await c.create(pod('train', { gpus: 1, on: 'linux-1' }));
    await createClient(c.namespace);
    await until('the job and the pair run', () => c.pods().filter(isServing).length === 3);
    expect(scheduler.logs).not.toMatch(/forbidden/i);

    const leases = async () => (await c.list('Lease', {}, home)).map(({ metadata }) => metadata.name);
    expect(await leases()).toEqual(expect.arrayContaining(['berth-controller', 'berth-scheduler']));
    expect(await c.list('Lease', berth({ claim: 'gpu' }), home)).toHaveLength(1);

    // In a cluster too, the processes get their signal only after the objects are deleted.
    await helm('uninstall', 'trial');
    await stopPod();
    await until('no Lease is left', async () => (await leases()).length === 0);
    expect(c.pods().filter(isServing)).toHaveLength(3);
    expect(await c.kubectl('get', 'pods', '-o', 'jsonpath={..finalizers}')).toBe('');
    const kinds = 'clusterroles,clusterrolebindings,priorityclasses';
    expect(await c.kubectl('get', kinds, '-l', 'app.kubernetes.io/instance=trial', '-o', 'name')).toBe('');
  });

  test('createWorkloads limited to a namespace starts servers there, and tells a client elsewhere why not', async () => {
    const allowed = await c.addNamespace();
    await install({ createWorkloads: { namespaces: [allowed] } });
    await runPod();
    await createClient(allowed);
    await createClient(c.namespace);
    await until('the allowed pair runs', () => c.pods({}, allowed).filter(isServing).length === 2);
    await until('the other client names the value', namesTheValue);
    expect(c.pods()).toHaveLength(1);
  });

  test('with createWorkloads off a client says so, other pods run, and turning it on starts the pair', async () => {
    await install({ createWorkloads: { enabled: false } });
    await runPod();
    await createClient(c.namespace);
    await c.create(pod('plain'));
    await until('the client names the value', namesTheValue);
    await until('the plain pod is bound', () => c.nodeOf('plain'));
    expect(c.pods()).toHaveLength(2);

    await helm('upgrade', 'trial', CHART, ...IMAGE, '--set', 'createWorkloads.enabled=true');
    await until('the client is bound', () => c.nodeOf('client'), 60_000);
  });
});

describe('kubectl', () => {
  test("apply -k on the docs' overlay starts the pods, and a config change replaces them", async () => {
    const top = c.plane.workspace.folder(c.plane.workspace.root);
    const overlay = join(top, 'mine');
    cpSync(repoPath('deploy/manifests'), join(top, 'deploy/manifests'), { recursive: true });
    mkdirSync(overlay);
    const write = (name: string, text: string): void => writeFileSync(join(overlay, name), text);
    const serving = () => c.pods(OWN_PODS, 'berth-system').filter(isServing);

    write('kustomization.yaml', docsBlock('install.md', 'kustomization.yaml'));
    await c.kubectl('apply', '-k', overlay);
    await until('both pods serve', () => serving().length === 2);
    expect(serving()[0]?.spec.containers).toMatchObject([
      { image: expect.stringMatching(/^example\.com\/berth:\d/) },
      { image: 'registry.k8s.io/kube-scheduler:v1.33.4' },
    ]);
    const old = new Set(serving().map(({ metadata }) => metadata.uid));

    const config = readFileSync(repoPath('deploy/manifests/berth.yaml'), 'utf8').replace('spread', 'pack');
    write('berth.yaml', config);
    write('kube-scheduler.yaml', (await c.cli('scheduler-config', '--config', join(overlay, 'berth.yaml'))).stdout);
    const blocks = ['kustomization.yaml', 'kustomization.yaml, continued'];
    write('kustomization.yaml', blocks.map((title) => docsBlock('install.md', title)).join(''));
    await c.kubectl('apply', '-k', overlay);
    await until('both are replaced', () => serving().filter(({ metadata }) => !old.has(metadata.uid)).length === 2);
    const deployment = await c.get<V1Deployment>('Deployment', 'berth', 'berth-system');
    const name = deployment?.spec?.template.spec?.volumes?.[0]?.configMap?.name ?? '';
    const mounted = await c.get<{ data: Record<string, string> }>('ConfigMap', name, 'berth-system');
    expect(parse(mounted?.data['berth.yaml'] ?? '')).toMatchObject({ scoring: 'pack' });
    await c.kubectl('delete', 'deployment', 'berth', '-n', 'berth-system');
  });

  test('an edit user applies the examples, and a view user can read their PodTemplates but write none', async () => {
    await c.grant('alice', 'edit');
    await c.grant('bob', 'view');
    const as = (user: string, ...args: string[]) => c.kubectl('--as', user, ...args);
    await until('the roles are aggregated', () => as('alice', 'auth', 'can-i', 'create', 'podtemplates'));
    await as('alice', 'apply', '-f', repoPath('deploy/examples'));
    expect(await as('bob', 'get', 'podtemplates', '-o', 'name')).toContain('podtemplate/');
    await expect(as('bob', 'delete', 'podtemplates', '--all')).rejects.toThrow(/forbidden/);
  });
});
