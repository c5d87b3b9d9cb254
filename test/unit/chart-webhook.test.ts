import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { certificateManifest } from '../../deploy/generate.js';
import { parseConfig } from '../../src/config/load.js';
import { webhookConfig } from '../../src/config/webhook-config.js';
import { guardConfig } from '../../src/config/webhook-guard.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { docsBlock, find, HELM, readRepo, render } from '../support/deploy.js';

const HOST = 'berth-webhook.berth-system.svc';
const CA = '-----BEGIN CERTIFICATE-----\nmine\n-----END CERTIFICATE-----\n';
const decoded = (text: string): string => Buffer.from(text, 'base64').toString();
const registration = (objects) => find<{ webhooks }>(objects, 'MutatingWebhookConfiguration');
const mounted = (objects) => find<{ spec }>(objects, 'Deployment').spec.template.spec.volumes.at(-1).secret?.secretName;
const args = (objects) => find<{ spec }>(objects, 'Deployment').spec.template.spec.containers[0].args;
const kinds = (objects) => objects.map(({ kind }) => kind);

describe("the chart's webhook", () => {
  const matchExpressions = [
    { key: 'a', operator: 'In', values: ['1', ''] },
    { key: 'example.com/b', operator: 'NotIn', values: ['2'] },
    { key: 'c', operator: 'Exists' },
    { key: 'd', operator: 'DoesNotExist' },
  ];
  const policies = [
    { name: 'a', namespaces: ['x', 'y'], selector: { matchLabels: { z: '1', y: '2' }, matchExpressions }, adopt: true },
    { name: 'b', selector: {}, labels: { a: 'b' } },
  ];

  test.each([
    ['the defaults', {}],
    ['every kind of selector', { config: { schedulerName: 'other', admission: { policies } } }],
    ['other GPUs', { config: { gpu: { resources: ['example.com/*'], deviceClasses: [] } } }],
    ['the recipe for Spark', parse(docsBlock('webhook.md', 'spark.yaml'))],
  ])('is what berth webhook-config prints, with %s', (_name, values) => {
    const objects = render(values);
    const config = parseConfig(find<{ data }>(objects, 'ConfigMap').data['berth.yaml'], 'berth.yaml', PLUGINS);
    const printed = webhookConfig(config, { url: `https://${HOST}` });
    expect(registration(objects).webhooks).toEqual(printed.webhooks);
    expect(registration(objects).metadata.annotations).toEqual(printed.metadata.annotations);
    for (const { kind, spec } of guardConfig(config, PLUGINS)) {
      const named = spec.policyName ? { ...spec, policyName: 'berth-adoption' } : spec;
      expect(find(objects, kind, 'berth-adoption').spec).toEqual(named);
    }
    const closed = registration(objects).webhooks.filter(({ failurePolicy }) => failurePolicy !== 'Ignore');
    expect(closed.map(({ name }) => name)).toEqual(['probe.berth.scheduler']);
  });

  test('is the same at each render, and suits AKS, a private GKE cluster and IPv6', () => {
    const objects = render();
    expect(JSON.stringify(render())).toBe(JSON.stringify(objects));
    expect(registration(objects).metadata.annotations).toEqual({ 'admissions.enforcer/disabled': 'true' });
    // With no host, Node listens on IPv6 and IPv4 where it can, and otherwise on IPv4.
    expect(args(objects)).toEqual(expect.arrayContaining(['--metrics-listen=:9090', '--admission-listen=:10250']));
  });

  test('is what the component for kubectl has', () => {
    expect(readRepo('deploy/webhook/certificate.yaml')).toBe(certificateManifest(HELM));
  });

  test('can leave the certificate to cert-manager', () => {
    const own = render({ admission: { certManager: { enabled: true } } });
    const { spec } = find<{ spec }>(own, 'Certificate', 'berth-webhook');
    expect(spec).toMatchObject({ secretName: mounted(own), dnsNames: [HOST] });
    expect(find(own, 'Issuer', spec.issuerRef.name).spec).toEqual({ selfSigned: {} });
    expect(registration(own).metadata.annotations).toMatchObject({
      'cert-manager.io/inject-ca-from': 'berth-system/berth-webhook',
    });
    expect(JSON.stringify(own)).not.toMatch(/caBundle|"kind":"Secret"/);

    const issuerRef = { kind: 'ClusterIssuer', name: 'internal' };
    const given = render({ admission: { certManager: { enabled: true, issuerRef } } });
    expect(find<{ spec }>(given, 'Certificate', 'berth-webhook').spec.issuerRef).toEqual(issuerRef);
    expect(kinds(given)).not.toContain('Issuer');
  });

  test('can use an existing Secret, with its CA or without', () => {
    const objects = render({ admission: { existingSecret: 'mine', caBundle: CA } });
    expect([mounted(objects), decoded(registration(objects).webhooks[0].clientConfig.caBundle)]).toEqual(['mine', CA]);
    expect(kinds(objects)).not.toContain('Secret');
    const unknown = render({ admission: { existingSecret: 'mine' } });
    expect(args(unknown)).toContain('--admission-secret=mine');
    expect(find(unknown, 'Role', 'berth-webhook').rules).toMatchObject([{ resourceNames: ['mine'], verbs: ['get'] }]);
    expect(kinds(unknown)).not.toContain('Secret');
    expect(() => render({ admission: { existingSecret: 'mine', certManager: { enabled: true } } })).toThrow('not both');
  });

  test('leaves no trace when it is off', () => {
    const objects = render({ admission: { enabled: false }, networkPolicy: { enabled: true } });
    expect(JSON.stringify(objects)).not.toMatch(/webhook|admission(?!registration|policy)/i);
  });

  test('is opened by the NetworkPolicy', () => {
    const webhookFrom = [{ ipBlock: { cidr: '192.0.2.1/32' } }];
    const objects = render({ admission: { port: 9443 }, networkPolicy: { enabled: true, webhookFrom } });
    expect(find<{ spec }>(objects, 'NetworkPolicy').spec.ingress).toContainEqual({
      ports: [{ protocol: 'TCP', port: 9443 }],
      from: webhookFrom,
    });
  });

  test('gives Berth rights on its own Secret and registration alone, and none with cert-manager', () => {
    const named = (values: object) =>
      render(values)
        .flatMap(({ rules = [] }) => rules)
        .filter(({ resources }) => /secret|webhook|\*/.test(resources.join()))
        .map(({ resourceNames }) => resourceNames);
    expect(named({}).sort()).toEqual([['berth'], ['berth-webhook-tls']]);
    expect(named({ admission: { certManager: { enabled: true } } })).toEqual([]);
  });
});
