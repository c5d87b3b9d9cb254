import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import type { V1Deployment, V1PodTemplateSpec, V1Probe } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { manifests, valuesSchema, webhooksTemplate } from '../../deploy/generate.js';
import * as loader from '../../src/config/load.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { DEFAULT_URL, schedulerConfig } from '../../src/config/scheduler-config.js';
import type { KubeObject } from '../../src/sandbox/client.js';
import { CHART, docsBlock, find, HELM, IMAGE, readRepo, render, repoPath } from '../support/deploy.js';

const parseConfig = (text, source) => loader.parseConfig(text, source, PLUGINS);

/** chart-webhook.test.ts has what the webhook adds. */
const NO_WEBHOOK = { admission: { enabled: false } };

const files = (values: object): Record<string, string> =>
  find<{ data: Record<string, string> }>(render(values), 'ConfigMap').data;

const template = (objects: KubeObject[]): V1PodTemplateSpec | undefined =>
  find<V1Deployment>(objects, 'Deployment').spec?.template;

describe('generated files (npx tsx deploy/generate.ts rewrites them)', () => {
  test('the plain manifests are those of the chart', () => {
    const names = readdirSync(repoPath('deploy/manifests'));
    const committed = Object.fromEntries(names.map((name) => [name, readRepo(`deploy/manifests/${name}`)]));
    expect(committed).toEqual(manifests(HELM));
  });

  test("the webhook's entries are those of berth webhook-config", () => {
    expect(readRepo('deploy/chart/templates/_webhooks.tpl')).toBe(webhooksTemplate());
  });

  test("the values schema follows Berth's config", async () => {
    expect(readRepo('deploy/chart/values.schema.json')).toBe(await valuesSchema());
  });
});

describe('the chart', () => {
  test('passes helm lint', () => {
    const args = ['lint', '--strict', '--kube-version', '1.34.3', CHART, ...IMAGE];
    expect(execFileSync(HELM, args, { encoding: 'utf8' })).toContain('0 chart(s) failed');
  });

  test("has the package's version", () => {
    const { version } = JSON.parse(readRepo('package.json')) as { version: string };
    expect(parse(readRepo('deploy/chart/Chart.yaml'))).toMatchObject({ version, appVersion: version });
  });

  test.each([
    { scoring: 'spread' },
    { scoring: 'pack' },
    { schedulerName: 'gpu', kubeScheduler: { qps: 1_000_000 } },
    { schedulerName: null, scoring: null },
  ])('gives kube-scheduler what berth scheduler-config prints for %j', (config) => {
    const data = files({ config });
    const expected = schedulerConfig(parseConfig(data['berth.yaml'] ?? '', 'berth.yaml'), { url: DEFAULT_URL });
    expect(parse(data['kube-scheduler.yaml'] ?? '')).toEqual(expected);
  });

  test("takes every key of Berth's config, and keeps the Leases with its own ServiceAccount", () => {
    const config = parse(readRepo('config/berth.yaml')) as Record<string, unknown>;
    for (const key of ['namespace', 'ownerServiceAccount', 'tls']) delete config[key];
    for (const key of ['certFile', 'keyFile']) delete config.admission[key];
    expect(parseConfig(files({ config, ...NO_WEBHOOK })['berth.yaml'] ?? '', 'berth.yaml')).toEqual({
      ...parseConfig('', 'defaults'),
      namespace: 'berth-system',
      ownerServiceAccount: 'berth',
    });
  });

  test('takes a half-life in days, and metrics for each namespace', () => {
    const config = { gpu: { usageHalfLife: '7d' }, metrics: { namespaces: true } };
    expect(parseConfig(files({ config })['berth.yaml'] ?? '', 'berth.yaml')).toMatchObject({
      gpu: { usageHalfLife: 7 * 86_400_000 },
      metrics: { namespaces: true },
    });
  });

  test.each([
    [{ config: { gpu: { usageHalfLife: '1w' } } }, /usageHalfLife/],
    [{ replica: 3 }, /replica/],
    [{ createWorkloads: { namespace: ['a'] } }, /namespace/],
    [{ config: { gpu: { defaultSlot: 2 } } }, /defaultSlot/],
    [{ config: { gpu: { defaultSlots: 'all' } } }, /defaultSlots/],
    [{ config: { evictor: { grace: '10 seconds' } } }, /grace/],
    [{ config: { scoring: 'binpack' } }, /scoring/],
    [{ config: { namespace: 'other' } }, /namespace/],
    [{ config: { schedulerName: 'default-scheduler' } }, /schedulerName/],
    [{ image: { digest: 'abc' } }, /digest/],
    [{ extraEnv: [{ value: 'a' }] }, /extraEnv/],
    [{ extraVolumes: [{ name: 'config', emptyDir: {} }] }, /extraVolumes/],
    [{ kubeScheduler: { extraVolumeMounts: [{ name: 'ca' }] } }, /mountPath/],
    [{ networkPolicy: { metricsFrom: [{ namespace: 'monitoring' }] } }, /metricsFrom/],
  ])('refuses %j and names the key', (values, key) => {
    expect(() => render(values)).toThrow(new RegExp(`specifications of the schema.*${key.source}`, 's'));
  });

  test('grants rights to its own account only, and lets viewers read the queue unless publicQueue is off', () => {
    const subjects = render().flatMap((object) => object.subjects ?? []);
    expect(new Set(subjects.map(({ kind, name }) => `${kind} ${name}`))).toEqual(new Set(['ServiceAccount berth']));
    expect(find(render({ config: { schedulerName: 'gpu' } }), 'ClusterRole', 'berth-queue')).toMatchObject({
      metadata: { labels: { 'rbac.authorization.k8s.io/aggregate-to-view': 'true' } },
      rules: [{ resourceNames: ['gpu-queue'], verbs: ['get', 'list', 'watch'] }],
    });
    expect(() => find(render({ publicQueue: false }), 'ClusterRole', 'berth-queue')).toThrow('there is no');
  });

  test.each([
    [{ namespaces: ['kube-system', 'ml'] }, '!(request.namespace in ["kube-system","ml"])'],
    [{ enabled: false }, 'true'],
  ])('with createWorkloads %j, the admission policy guards every other namespace', (createWorkloads, expression) => {
    const { spec } = find(render({ createWorkloads }), 'ValidatingAdmissionPolicy', 'berth-workloads');
    expect(spec.matchConditions).toContainEqual({ name: 'closed-namespace', expression });
  });

  test('asks for an image when none is set', () => {
    const args = ['template', 'berth', CHART, '--kube-version', '1.34.3'];
    expect(() => execFileSync(HELM, args, { stdio: 'pipe' })).toThrow(/set image.repository/);
  });

  test.each([
    ['v1.30.3', 'v1.30.3'],
    ['v1.32.3-eks-abc', 'v1.32.3'],
    ['v1.31.6-gke.1020000', 'v1.31.6'],
    ['v1.33.1+k3s1', 'v1.33.1'],
    ['v1.30.101-akslts', 'v1.30.14'],
    ['v1.32.100', 'v1.32.13'],
    ['v1.31.20+vendor.1', 'v1.31.14'],
    ['v1.36.100-akslts', 'v1.36.0'],
    ['v1.36.20-eks-abc', 'v1.36.20'],
    ['v1.33.13', 'v1.33.13'],
  ])('runs the stock kube-scheduler of a cluster that reports %s', (version, tag) => {
    expect(template(render({}, version))?.spec?.containers[1]?.image).toBe(`registry.k8s.io/kube-scheduler:${tag}`);
  });

  test('renders without a cluster, and says which version it assumed', () => {
    const text = execFileSync(HELM, ['template', 'berth', CHART, ...IMAGE], { encoding: 'utf8' });
    expect(text).toMatch(/# Assumes Kubernetes (v1\.\d+\.\d+)\. .*--kube-version.*\n.*kube-scheduler:\1"/);
  });

  test.each([
    ['v1.30.101-akslts', '', '/healthz'],
    ['v1.31.0', '', '/readyz'],
    ['v1.37.0', '', '/readyz'],
    ['v1.31.0', 'v1.30.14-eks-1-30-40', '/healthz'],
    ['v1.30.3', 'patched', '/healthz'],
    ['v1.34.3', 'patched', '/readyz'],
  ])('on %s with the tag "%s", kube-scheduler is ready when %s says so', (version, tag, path) => {
    const scheduler = template(render({ kubeScheduler: { image: { tag } } }, version))?.spec?.containers[1];
    expect(scheduler?.readinessProbe?.httpGet).toEqual({ path, port: 10259, scheme: 'HTTPS' });
  });

  test('turns off queueing hints for kube-scheduler 1.32 alone', () => {
    const hintsOff = (version, values = {}) =>
      template(render(values, version))?.spec?.containers[1]?.args?.includes(
        '--feature-gates=SchedulerQueueingHints=false',
      );
    expect(['1.31.6', 'v1.32.3-eks-abc', '1.33.1'].map((version) => hintsOff(version))).toEqual([false, true, false]);
    expect(hintsOff('1.33.1', { kubeScheduler: { image: { tag: 'v1.32.9' } } })).toBe(true);
  });

  test('shortens the backoff of a kube-scheduler before 1.34, unless the config sets one', () => {
    const backoff = (version, config = {}) =>
      parse(find(render({ config }, version), 'ConfigMap').data['kube-scheduler.yaml']).podMaxBackoffSeconds;
    expect(['1.30.3', 'v1.33.1-eks-abc', '1.34.0', '1.37.0'].map((version) => backoff(version))).toEqual([
      1, 1, 10, 10,
    ]);
    expect(backoff('1.30.3', { kubeScheduler: { maxBackoffSeconds: 3 } })).toBe(3);
  });

  test('refuses a cluster older than 1.30', () => {
    expect(() => render({}, '1.29.9')).toThrow(/kubeVersion/);
  });

  test('rolls the pods when the config changes, and not when the replicas do', () => {
    const before = template(render());
    expect(template(render({ config: { evictor: { dryRun: true } } }))).not.toEqual(before);
    expect(template(render({ replicas: 3 }))).toEqual(before);
  });

  test('keeps its pods on Linux, with the default scheduler and under its selector, whatever is added', () => {
    const values = {
      nodeSelector: { pool: 'system', 'kubernetes.io/os': 'windows' },
      podLabels: { team: 'infra', 'app.kubernetes.io/name': 'other' },
    };
    expect(template(render(values))).toMatchObject({
      metadata: { labels: { team: 'infra', 'app.kubernetes.io/name': 'berth' } },
      spec: { schedulerName: 'default-scheduler', nodeSelector: { pool: 'system', 'kubernetes.io/os': 'linux' } },
    });
  });

  test("points kube-scheduler's liveness probe at Berth", () => {
    const [berth, scheduler] = template(render())?.spec?.containers ?? [];
    expect(scheduler?.livenessProbe?.httpGet).toEqual({ path: '/healthz', port: berth?.ports?.[0]?.containerPort });
  });
});

describe("an operator's values", () => {
  const on = { enabled: true };
  const everything = { networkPolicy: on, monitoring: { serviceMonitor: on, prometheusRule: on, dashboard: on } };
  const selector = { 'app.kubernetes.io/name': 'berth', 'app.kubernetes.io/instance': 'berth' };

  test('a digest pins each image', () => {
    const [own, stock] = ['a', 'b'].map((digit) => `sha256:${digit.repeat(64)}`);
    const values = { image: { tag: '1', digest: own }, kubeScheduler: { image: { digest: stock } } };
    expect(template(render(values))?.spec?.containers.map(({ image }) => image)).toEqual([
      `example.com/berth:1@${own}`,
      `registry.k8s.io/kube-scheduler:v1.34.3@${stock}`,
    ]);
  });

  test('a security context adds to the default, and null drops a field', () => {
    const spec = template(
      render({
        podSecurityContext: { runAsUser: null, runAsGroup: null, fsGroup: 7 },
        securityContext: { readOnlyRootFilesystem: false },
        kubeScheduler: { securityContext: { runAsUser: 8 } },
      }),
    )?.spec;
    const kept = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
    expect(spec?.securityContext).toEqual({
      runAsNonRoot: true,
      seccompProfile: { type: 'RuntimeDefault' },
      fsGroup: 7,
    });
    expect(spec?.containers.map(({ securityContext }) => securityContext)).toEqual([
      { ...kept, readOnlyRootFilesystem: false },
      { ...kept, readOnlyRootFilesystem: true, runAsUser: 8 },
    ]);
  });

  test('environment and mounts go to the container that they are set for', () => {
    const volume = { name: 'ca', secret: { secretName: 'ca' } };
    const extras = (name) => ({
      extraEnv: [{ name, value: '1' }],
      extraVolumeMounts: [{ name: 'ca', mountPath: `/${name}` }],
    });
    const spec = template(
      render({ ...NO_WEBHOOK, ...extras('A'), kubeScheduler: extras('B'), extraVolumes: [volume] }),
    )?.spec;
    expect(spec?.volumes).toEqual([{ name: 'config', configMap: { name: 'berth' } }, volume]);
    expect(spec?.containers).toMatchObject(
      ['A', 'B'].map(extras).map(({ extraEnv, extraVolumeMounts }) => ({
        env: extraEnv,
        volumeMounts: [{ name: 'config' }, ...extraVolumeMounts],
      })),
    );
  });

  test("common labels are on every object and pod, in no selector, and give way to an object's own", () => {
    const commonLabels = { team: 'infra', grafana_dashboard: '0', 'app.kubernetes.io/name': 'other' };
    const objects = render({ ...everything, commonLabels, podLabels: { team: 'pods' } });
    expect(objects.filter(({ metadata }) => metadata.labels?.team !== 'infra')).toEqual([]);
    expect(template(objects)?.metadata?.labels).toEqual({ ...selector, team: 'pods', grafana_dashboard: '0' });
    expect(find(objects, 'ConfigMap', 'berth-dashboard').metadata.labels).toEqual({
      ...selector,
      team: 'infra',
      grafana_dashboard: '1',
    });
    const selectors = objects.flatMap(({ spec }) => spec?.selector ?? spec?.podSelector ?? []);
    expect(selectors.map((each) => each.matchLabels ?? each)).toEqual(Array(6).fill(selector));
  });

  test('the NetworkPolicy opens the metrics ports, and limits peers and egress only when told to', () => {
    const policy = (values) =>
      find(render({ ...NO_WEBHOOK, networkPolicy: { ...on, ...values } }), 'NetworkPolicy').spec;
    const ports = [9090, 10259].map((port) => ({ protocol: 'TCP', port }));
    const base = { podSelector: { matchLabels: selector }, policyTypes: ['Ingress', 'Egress'] };
    const { metricsFrom, egress } = parse(docsBlock('reference/security.md', 'network-policy.yaml')).networkPolicy;
    expect(render().map(({ kind }) => kind)).not.toContain('NetworkPolicy');
    expect(policy({})).toEqual({ ...base, ingress: [{ ports }], egress: [{}] });
    expect(policy({ metricsFrom, egress })).toEqual({ ...base, ingress: [{ ports, from: metricsFrom }], egress });
  });

  test('values that lack these keys, as after --reuse-values, render the defaults', () => {
    const container = { image: { digest: null }, securityContext: null, extraEnv: null, extraVolumeMounts: null };
    const pod = { podSecurityContext: null, extraVolumes: null, commonLabels: null, networkPolicy: null };
    // Each render makes a new certificate.
    const keyless = (objects) => JSON.stringify(objects).replace(/"LS0t[^"]*"/g, '""');
    expect(keyless(render({ ...container, ...pod, kubeScheduler: container, admission: null }))).toBe(
      keyless(render()),
    );
  });
});

describe('a hung Berth', () => {
  const objects = render();
  const [berth, scheduler] = template(objects)?.spec?.containers ?? [];
  const { data } = find<{ data: Record<string, string> }>(objects, 'ConfigMap');

  /** Seconds from the start of a hang until a probe has failed. The hang starts just before an attempt, or just after. */
  function failsAfter({ periodSeconds = 10, timeoutSeconds = 1, failureThreshold = 3 }: V1Probe = {}) {
    const earliest = (failureThreshold - 1) * Math.max(periodSeconds, timeoutSeconds) + timeoutSeconds;
    return { earliest, latest: earliest + periodSeconds };
  }

  const { retryPeriod = '2s' } = parse(data['kube-scheduler.yaml'] ?? '').leaderElection as { retryPeriod?: string };
  // client-go adds up to 120% of jitter to a standby's wait between two looks at the Lease.
  const look = parseFloat(retryPeriod) * 2.2;
  // A second more, in which the kubelet notices the new container.
  const life = failsAfter(scheduler?.startupProbe).latest + 1;
  // Two restarts are immediate, and each can win the Lease back before the standby looks.
  const takeover = failsAfter(scheduler?.livenessProbe).latest + 2 * life + look;

  test('loses placement to the other replica within 30 s, even if its kube-scheduler wins the Lease back twice', () => {
    expect(scheduler?.startupProbe?.httpGet).toEqual(scheduler?.livenessProbe?.httpGet);
    // Or the kubelet's first back-off would be over before it was needed.
    expect(life).toBeLessThan(10);
    expect(takeover).toBeLessThan(30);
  });

  test('is killed only after that, so that the kubelet is free to stop kube-scheduler, and within 40 s', () => {
    const { earliest, latest } = failsAfter(berth?.livenessProbe);
    expect(earliest).toBeGreaterThan(takeover);
    expect(latest + (berth?.livenessProbe?.terminationGracePeriodSeconds ?? 30)).toBeLessThan(40);
  });

  test('is not mistaken for a pause of under 10 s or for an outage of the API server', () => {
    for (const probe of [berth?.startupProbe, berth?.livenessProbe, scheduler?.livenessProbe]) {
      expect(failsAfter(probe).earliest).toBeGreaterThanOrEqual(10);
      expect(probe?.httpGet?.path).toBe('/healthz');
    }
  });
});

describe('docs/install.md', () => {
  test('shows a values file that Helm and Berth accept', () => {
    const data = files(parse(docsBlock('install.md', 'values.yaml')) as object);
    expect(parseConfig(data['berth.yaml'] ?? '', 'berth.yaml').gpu.defaultSlots).toBe('auto');
  });
});
