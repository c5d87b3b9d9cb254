import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import type { V1ClusterRole, V1Container, V1Deployment } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { Client, parseManifests } from '../../src/sandbox/client.js';
import { Component } from '../../src/sandbox/component.js';
import { freePort, LOOPBACK } from '../../src/sandbox/ports.js';
import { probe } from '../../src/sandbox/probe.js';
import { CHART, docsBlock, find, HELM, IMAGE, render, repoPath } from '../support/deploy.js';
import { berth, isServing, job, nodes, pod, podTemplate, until, useCluster } from '../support/harness.js';
import { MINOR } from '../support/minor.js';
import { MAIN, output } from '../support/tools.js';

/** Off in 1.34, and on by default by 1.37. */
const NEWER_GATES = '--feature-gates=DRADeviceTaints=true,DRAExtendedResource=true';

const c = useCluster({
  apiServerFlags: MINOR === 34 ? [NEWER_GATES, '--runtime-config=resource.k8s.io/v1alpha3=true'] : [],
  berth: false,
  stockScheduler: true,
  nodes: [...nodes('linux', 2, { gpus: 1 }), ...nodes('windows', 2, { os: 'windows', cpu: 64, taints: [] })],
});

const OWN_PODS = { 'app.kubernetes.io/name': 'berth' };

/** Two devices that a DeviceClass serves as an extended resource. A rule taints the first. */
const DEVICES = `
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: { name: fpga.example.com }
spec: { extendedResourceName: example.com/fpga }
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: { name: fpgas }
spec:
  driver: fpga.example.com
  nodeName: linux-1
  pool: { name: linux-1, generation: 1, resourceSliceCount: 1 }
  devices: [{ name: faulty }, { name: sound }]
---
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: { name: faulty }
spec:
  deviceSelector: { device: faulty }
  taint: { key: example.com/faulty, effect: NoSchedule }
`;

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

  /** No kube-proxy leads from the webhook's Service to a pod that `launchPod` runs. test/nodes has the real thing. */
  const installToRun = (values: object) => install({ admission: { enabled: false }, ...values });

  /** Does a kubelet's work for one installed pod: its files, commands and probes, on free loopback ports. */
  async function launchPod() {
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
        .replace(/[\d.]*:(8888|9090)/g, (_address, port: string) => `${LOOPBACK}:${ports[port]}`)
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
    await Promise.all(started.map((each) => each.launch()));
    return {
      scheduler: started[1],
      ready: () => Promise.all(started.map((each) => each.start())),
      probes: async () => [...(await statuses(server)), ...(await statuses(scheduler))],
      schedulerHealth: () => plane.statusOf(ports[10259] ?? 0, '/healthz'),
    };
  }

  async function runPod() {
    const launched = await launchPod();
    await launched.ready();
    return launched;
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

    const changes = 'config.scoring=pack,commonLabels.team=infra,networkPolicy.enabled=true';
    await helm('upgrade', 'trial', CHART, '--reset-then-reuse-values', '--set', changes);
    expect(await c.kubectl('get', 'networkpolicies', '-n', home, '-l', 'team=infra', '-o', 'name')).toContain(NAME);
    const old = new Set(first.map(({ metadata }) => metadata.uid));
    await until('both are replaced', () => serving().filter(({ metadata }) => !old.has(metadata.uid)).length === 2);
  });

  test("the chart's own Secret cannot be named as an existing one", async () => {
    await install();
    const own = ['--reuse-values', '--set', `admission.existingSecret=${NAME}-webhook-tls`];
    await expect(helm('upgrade', 'trial', CHART, ...own)).rejects.toThrow('copy it to another name');
  });

  test('the installed pod places GPU jobs, and uninstalling leaves them running and nothing else', async () => {
    await installToRun({ config: { scoring: 'pack' } });
    const { scheduler, probes } = await runPod();
    expect(await probes()).toEqual([200, 200, 200, 200, 200, 200]);
    await c.create(pod('train', { gpus: 1, on: 'linux-1' }));
    await createClient(c.namespace);
    await until('the job and the pair run', () => c.pods().filter(isServing).length === 3);
    expect(scheduler.logs).not.toMatch(/forbidden/i);

    const leases = async () => (await c.list('Lease', {}, home)).map(({ metadata }) => metadata.name);
    expect(await leases()).toEqual(expect.arrayContaining(['berth-controller', 'berth-scheduler']));
    expect(await c.list('Lease', berth({ claim: 'gpu' }), home)).toHaveLength(1);
    await until("the tenant's namespace has its Lease", () => c.get('Lease', 'berth-queue'));

    // Its own namespace is closed to it.
    await c.patch('Namespace', home, { metadata: { labels: { 'pod-security.kubernetes.io/enforce': null } } });
    await createClient(home);
    const reason = () => JSON.stringify(c.pods({}, home).find(({ metadata }) => metadata.name === 'client')?.status);
    await until('that client is told the remedy', () =>
      reason().includes(
        `refused: Berth may not create pods in namespace ${home}, which is a system namespace or its own; use another`,
      ),
    );

    // In a cluster too, the processes get their signal only after the objects are deleted.
    await helm('uninstall', 'trial');
    await stopPod();
    await until(
      'no Lease is left',
      async () => (await leases()).length === 0 && !(await c.get('Lease', 'berth-queue')),
    );
    expect(c.pods().filter(isServing)).toHaveLength(3);
    expect(await c.kubectl('get', 'pods', '-o', 'jsonpath={..finalizers}')).toBe('');
    const rights = [
      'ClusterRole',
      'ClusterRoleBinding',
      'ValidatingAdmissionPolicy',
      'ValidatingAdmissionPolicyBinding',
    ];
    for (const kind of [...rights, 'PriorityClass'])
      expect(await c.list(kind, { 'app.kubernetes.io/instance': 'trial' })).toEqual([]);
  });

  if (MINOR === 34) {
    test('with the newer feature gates, kube-scheduler is ready and allocates a device only with its rights', async () => {
      await installToRun({ kubeScheduler: { extraArgs: [NEWER_GATES] } });
      const role = `${NAME}-kube-scheduler`;
      const { rules = [] } = (await c.get<V1ClusterRole>('ClusterRole', role)) ?? {};
      const withhold = (resource: string, verb: string) =>
        c.patch('ClusterRole', role, {
          rules: rules.flatMap((rule) =>
            (rule.resources ?? []).map((name) => ({
              ...rule,
              resources: [name],
              verbs: rule.verbs.filter((each) => name !== resource || each !== verb),
            })),
          ),
        });
      await c.kubectl('apply', '-f', c.plane.workspace.write('devices.yaml', DEVICES));
      await c.create(pod('synth', { container: { resources: { limits: { 'example.com/fpga': '1' } } } }));

      await withhold('devicetaintrules', 'list');
      const { scheduler, probes, schedulerHealth, ready } = await launchPod();
      await until('the list is refused', () => scheduler.logs.includes('cannot list resource \\"devicetaintrules'));
      await until('all but its readiness pass', async () => (await probes()).join() === '200,200,200,200,200,500');
      expect(await schedulerHealth()).toBe(200);

      await withhold('resourceclaims', 'create');
      await ready();
      await until('the claim is refused', () => c.whyPending('synth').includes('cannot create resource'));

      await c.patch('ClusterRole', role, { rules });
      await until('the pod is bound', () => c.nodeOf('synth'));
      expect(await c.kubectl('get', 'resourceclaims', '-o', 'jsonpath={..results[*].device}')).toBe('sound');
    });
  }

  test("kube-scheduler has every right that this cluster's own needs to schedule", async () => {
    const rightsOf = async (name: string): Promise<string[]> => {
      const { rules = [] } = (await c.get<V1ClusterRole>('ClusterRole', name)) ?? {};
      return rules.flatMap(({ apiGroups = [], resources = [], verbs }) =>
        apiGroups.flatMap((group) => resources.flatMap((kind) => verbs.map((verb) => `${verb} ${group}/${kind}`))),
      );
    };
    const granted = await rightsOf('berth-kube-scheduler');
    const stock = [...(await rightsOf('system:kube-scheduler')), ...(await rightsOf('system:volume-scheduler'))];
    // The control plane's own election, and old names of what is granted.
    const unused = / coordination\.k8s\.io\/| extensions\/| \/bindings$/;
    expect(stock).toContain('create /pods/binding');
    expect(stock.filter((right) => !granted.includes(right) && !unused.test(right))).toEqual([]);
  });

  test('createWorkloads limited to a namespace starts servers there, and tells a client elsewhere why not', async () => {
    const allowed = await c.addNamespace();
    await installToRun({ createWorkloads: { namespaces: [allowed] } });
    await runPod();
    await createClient(allowed);
    await createClient(c.namespace);
    await until('the allowed pair runs', () => c.pods({}, allowed).filter(isServing).length === 2);
    await until('the other client names the value', namesTheValue);
    expect(c.pods()).toHaveLength(1);
  });

  test('with createWorkloads off a client says so, other pods run, and turning it on starts the pair', async () => {
    await installToRun({ createWorkloads: { enabled: false } });
    await runPod();
    await createClient(c.namespace);
    await c.create(pod('plain'));
    await until('the client names the value', namesTheValue);
    await until('the plain pod is bound', () => c.nodeOf('plain'));
    expect(c.pods()).toHaveLength(2);

    await helm('upgrade', 'trial', CHART, '--reuse-values', '--set', 'createWorkloads.enabled=true');
    await until('the client is bound', () => c.nodeOf('client'), 60_000);
  });
});

describe('kubectl', () => {
  test("in a system namespace Berth's account can run no code of its choosing, and can still do its work", async () => {
    await c.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-addon' } });
    await until('it has its account', () => c.get('ServiceAccount', 'default', 'kube-addon'));
    const client = new Client(c.plane.connect(c.sandbox.berthToken));
    const initContainers = [{ name: 'init', image: 'example.com/init' }];
    const gate = { name: 'berth.scheduler/queue' };
    const attempts = async (namespace: string): Promise<string[]> => {
      await c.plane.admin.create(pod('old', { spec: { initContainers, schedulingGates: [gate] } }), namespace);

      const patch = (kind: string, spec: object) => client.patch({ kind, namespace, name: 'old' }, { spec });
      const tries = {
        pod: () => client.create(pod('new'), namespace),
        job: () => client.create(job('new'), namespace),
        image: () => patch('Pod', { containers: [{ name: 'main', image: 'example.com/other' }] }),
        init: () => patch('Pod', { initContainers: [{ name: 'init', image: 'example.com/other' }] }),

        ungate: () => patch('Pod', { schedulingGates: [{ ...gate, $patch: 'delete' }] }),
        deadline: () => patch('Pod', { activeDeadlineSeconds: 1 }),
      };
      const refused = [];
      for (const [name, attempt] of Object.entries(tries)) {
        await attempt().catch(({ message }) => {
          expect(message).toContain('denied request: Berth may ');
          refused.push(name);
        });
      }
      return refused;
    };
    expect(await attempts('kube-addon')).toEqual(['pod', 'job', 'image', 'init']);
    expect(await attempts(c.namespace)).toEqual([]);
    // Its right on Leases elsewhere is for one name.
    const lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'other' } };
    await expect(client.create(lease, 'kube-addon')).rejects.toMatchObject({ code: 403 });
  });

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

  /** What the docs' overlay gives with these lines added. */
  async function kustomized(more: string) {
    const top = c.plane.workspace.folder(c.plane.workspace.root);
    const overlay = join(top, 'mine');
    cpSync(repoPath('deploy'), join(top, 'deploy'), { recursive: true });
    mkdirSync(overlay);
    writeFileSync(join(overlay, 'kustomization.yaml'), docsBlock('install.md', 'kustomization.yaml') + more);
    return parseManifests(await c.kubectl('kustomize', overlay));
  }

  test("the webhook's component adds what the chart has", async () => {
    const parts = (objects) => {
      const { containers } = find<V1Deployment>(objects, 'Deployment').spec.template.spec;
      const { args, ports, volumeMounts } = containers[0];
      return [args, ports, volumeMounts, find(objects, 'Service', 'berth-webhook').spec];
    };
    const component = docsBlock('webhook.md', 'kustomization.yaml, with the webhook');
    expect(parts(await kustomized(component))).toEqual(parts(render()));
  });

  test("the docs' patch for 1.30 gives kube-scheduler a readiness probe that it has", async () => {
    const patched = await kustomized(docsBlock('reference/limits.md', 'kustomization.yaml, on 1.30'));
    const readiness = (objects) =>
      find<V1Deployment>(objects, 'Deployment').spec?.template.spec?.containers.map((each) => each.readinessProbe);
    expect(readiness(patched)).toEqual(readiness(render({}, '1.30.3')));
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
