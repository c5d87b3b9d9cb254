import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import type { Settings } from '../../src/sandbox/berth.js';
import { freePort, LOOPBACK } from '../../src/sandbox/ports.js';
import type { SchedulerSettings } from '../../src/sandbox/scheduler.js';
import { certify, type Certificate } from '../support/certificates.js';
import { dryRun, STOCK } from '../support/admission.js';
import { CHART, docsBlock, HELM, IMAGE } from '../support/deploy.js';
import { berth, nodes, pod, throughout, until, useCluster } from '../support/harness.js';
import { output } from '../support/tools.js';

const c = useCluster({ berth: false, nodes: nodes('gpu', 1, { gpus: 8 }) });

/** Writes name.crt and name.key. */
async function issue(...[name, ...rest]: Parameters<typeof certify>): Promise<Certificate> {
  const made = await certify(name, ...rest);
  c.plane.workspace.write(`${name}.crt`, made.cert);
  c.plane.workspace.write(`${name}.key`, made.key);
  return made;
}

const file = (name: string): string => `${c.plane.workspace.root}/${name}`;

/** Follows the recipe, with the sandbox's folder as /etc/berth. */
async function startBerth(): Promise<void> {
  const ca = await issue('ca');
  await issue('server', ca, 'serverAuth');
  await issue('client', ca, 'clientAuth');
  await issue('stranger', await issue('other-ca'), 'clientAuth');
  const config = docsBlock('install.md', '/etc/berth/berth.yaml').replaceAll('/etc/berth/', file(''));
  await c.berth.start(parse(config) as Settings);
}

/** An operator's own config: the default profile and the default backoff. */
function asOperator(settings: SchedulerSettings): void {
  settings.profiles.unshift({ schedulerName: 'default-scheduler' });
  delete settings.podMaxBackoffSeconds;
}

function filterAs(name?: string): Promise<number | undefined> {
  const identity = name ? { cert: readFileSync(file(`${name}.crt`)), key: readFileSync(file(`${name}.key`)) } : {};
  const headers = { 'content-type': 'application/json' };
  const options = { method: 'POST', headers, agent: false, ca: readFileSync(file('ca.crt')), ...identity };
  const plain = { ...pod('plain'), metadata: { name: 'plain', namespace: c.namespace, uid: 'plain' } };
  return new Promise((resolve, reject) => {
    request(`${c.berth.url}/filter`, options, (reply) => resolve(reply.resume().statusCode))
      .on('error', reject)
      .end(JSON.stringify({ Pod: plain, NodeNames: ['gpu-1'] }));
  });
}

describe("the recipe for an operator's own kube-scheduler", () => {
  test("applies the rules over mutual TLS, and passes the default profile's pods through", async () => {
    await startBerth();
    await c.addScheduler(c.berth, { edit: asOperator });
    await c.create(pod('first', { gpus: 1 }));
    await until('the first job is bound', () => c.nodeOf('first'));
    await c.create(pod('second', { gpus: 1 }));
    await until('the second job is turned away', () => c.whyPending('second'));
    await c.kubelet.finish('first');
    await until('the second job is bound', () => c.nodeOf('second'));

    await c.create(pod('other', { gpus: 1, spec: { schedulerName: 'default-scheduler' } }));
    await until("the default profile's pod is bound, although the slot is taken", () => c.nodeOf('other'));
    expect(c.pod('other')?.metadata.annotations).toBeUndefined();
  });

  test('serves only a caller whose certificate is from the client CA', async () => {
    await startBerth();
    expect(await filterAs('client')).toBe(200);
    await expect(filterAs()).rejects.toMatchObject({ code: expect.stringMatching(/ERR_SSL|ECONNRESET|EPIPE/) });
    await expect(filterAs('stranger')).rejects.toMatchObject({
      code: expect.stringMatching(/ERR_SSL|ECONNRESET|EPIPE/),
    });
  });

  test('has kube-scheduler verify Berth too', async () => {
    await startBerth();
    const edit = (settings: SchedulerSettings): void => {
      for (const extender of settings.extenders) {
        extender.tlsConfig = { ...(extender.tlsConfig as object), caFile: file('other-ca.crt') };
      }
    };
    await c.addScheduler(c.berth, { edit });
    await c.create(pod('plain'));
    await until('the pod names the certificate', () => c.whyPending('plain').includes('unknown authority'));
    expect(c.nodeOf('plain')).toBeUndefined();
  });

  test("holds the default profile's pods while Berth is down, which is why Berth's own is a static pod", async () => {
    await startBerth();
    await c.addScheduler(c.berth, { edit: asOperator });
    await c.berth.kill();
    await c.create(pod('other', { spec: { schedulerName: 'default-scheduler' } }));
    await until('the pod says that Berth is down', () => c.whyPending('other').includes('connection refused'));
    await throughout('it waits', () => !c.nodeOf('other'), 500);
    await c.berth.start();
    await until('it is bound', () => c.nodeOf('other'));

    const manifest = docsBlock('install.md', '/etc/kubernetes/manifests/berth.yaml');
    const path = c.plane.workspace.write('static-pod.yaml', manifest);
    expect(await c.kubectl('create', '--dry-run=server', '-n', 'kube-system', '-f', path)).toContain(
      'pod/berth created',
    );
  });
});

test("the chart's Berth makes its webhook's certificate, says while it is not reached, and leaves nothing that blocks", async () => {
  const NAME = 'trial-berth';
  const KIND = 'MutatingWebhookConfiguration';
  const [home, adopting] = [await c.addNamespace(), await c.addNamespace(berth({ adopt: 'gpu' }))];
  const env = { KUBECONFIG: c.kubeconfig(), KUBECACHEDIR: file('helm-cache') };
  const helm = (...args: string[]) => output(HELM, [...args, '--namespace', home], { env });
  const outcome = () =>
    dryRun(c, pod('a', { gpus: 1, spec: STOCK }), adopting).then(
      ({ spec }) => spec.schedulerName,
      (error) => error.message,
    );
  await helm('install', 'trial', CHART, ...IMAGE, '--set', 'replicas=0');
  try {
    await until('GPU jobs are refused', async () => (await outcome()).includes("Berth's webhook did not answer"));

    const { args } = (await c.get('Deployment', NAME, home)).spec.template.spec.containers[0];
    const flags = args.filter((arg) => /^--admission-(secret|registration)/.test(arg));
    const kubeconfig = c.plane.kubeconfig(home, await c.plane.serviceAccountToken(home, NAME));
    const options = { webhook: true, flags, kubeconfig, config: { namespace: home } };
    const { webhooks } = await c.get(KIND, NAME);
    // No kube-proxy leads from the Service to these processes.
    const pointAt = (origin: string) =>
      c.patch(KIND, NAME, {
        webhooks: webhooks.map(({ name, clientConfig }) => ({
          name,
          clientConfig: { service: null, url: origin + clientConfig.service.path },
        })),
      });
    await pointAt(`https://${LOOPBACK}:${await freePort()}`);
    const replicas = await Promise.all([c.addBerth(options), c.addBerth(options)]);

    const status = async () => (await c.cli('status', '--berth-namespace', home)).stdout;
    const unreachable = () => replicas[0].metric('berth_admission_unreachable');
    await until('the metric says so', unreachable);
    await until('status says why', async () => /cannot reach Berth's webhook.*connection refused/.test(await status()));
    expect(await replicas[0].metric('berth_api_errors_total', { code: '500' })).toBe(0);
    for (const replica of replicas) {
      await pointAt(replica.admissionUrl);
      await until('this replica is trusted', () =>
        outcome().then(() => replica.metric('berth_admission_requests_total')),
      );
      expect(await outcome()).toBe('berth');
    }
    await until('both are quiet', async () => !(await unreachable()) && !(await status()).includes('cannot reach'));

    const asBerth = (entry: object) => {
      const patch = JSON.stringify({ webhooks: [{ name: webhooks[0].name, ...entry }] });
      return c.kubectl('--as', `system:serviceaccount:${home}:${NAME}`, 'patch', KIND, NAME, '-p', patch);
    };
    for (const entry of [{ matchConditions: null }, { rules: [] }, { clientConfig: { url: `https://${LOOPBACK}` } }])
      await expect(asBerth(entry)).rejects.toThrow('only the caBundle');

    const kept = async () => [
      (await c.get('Secret', `${NAME}-webhook-tls`, home)).data['tls.key'],
      (await c.get(KIND, NAME)).webhooks.map(({ clientConfig }) => clientConfig.caBundle),
    ];
    await Promise.all(replicas.map((replica) => replica.stop()));
    const before = await kept();
    await c.patch(KIND, NAME, {
      webhooks: webhooks.map(({ name, clientConfig }) => ({ name, clientConfig: { ...clientConfig, url: null } })),
    });
    await helm('upgrade', 'trial', CHART, '--reuse-values', '--set', 'config.scoring=pack');
    expect(await kept()).toEqual(before);

    expect(await outcome()).toContain('did not answer');
    await c.kubectl('delete', 'serviceaccount', NAME, '-n', home);
    await until('what is left refuses nothing', async () => (await outcome()) === STOCK.schedulerName);
  } finally {
    await helm('uninstall', 'trial');
  }
  for (const kind of [KIND, 'ValidatingAdmissionPolicy', 'ValidatingAdmissionPolicyBinding'])
    expect(await c.list(kind, { 'app.kubernetes.io/instance': 'trial' })).toEqual([]);
});
