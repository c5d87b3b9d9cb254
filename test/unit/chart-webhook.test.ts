import { X509Certificate } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { parseConfig } from '../../src/config/load.js';
import { webhookConfig } from '../../src/config/webhook-config.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { docsBlock, find, render } from '../support/deploy.js';

const HOST = 'berth-webhook.berth-system.svc';
const CA = '-----BEGIN CERTIFICATE-----\nmine\n-----END CERTIFICATE-----\n';
const decoded = (text: string): string => Buffer.from(text, 'base64').toString();
const registration = (objects) => find<{ webhooks }>(objects, 'MutatingWebhookConfiguration');
const mounted = (objects) => find<{ spec }>(objects, 'Deployment').spec.template.spec.volumes.at(-1).secret?.secretName;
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
    ['the recipe for Spark', parse(docsBlock('webhook.md', 'spark.yaml'))],
  ])('is what berth webhook-config prints, with %s', (_name, values) => {
    const objects = render(values);
    const config = parseConfig(find<{ data }>(objects, 'ConfigMap').data['berth.yaml'], 'berth.yaml', PLUGINS);
    const { data } = find<{ data }>(objects, 'Secret', 'berth-webhook');
    const ca = decoded(data['tls.crt']);
    expect(new X509Certificate(ca).checkHost(HOST)).toBe(HOST);
    expect(registration(objects).webhooks).toEqual(webhookConfig(config, { url: `https://${HOST}`, ca }).webhooks);
    for (const entry of registration(objects).webhooks)
      expect(entry).toMatchObject({ failurePolicy: 'Ignore', timeoutSeconds: 2 });
  });

  test('can leave the certificate to cert-manager', () => {
    const own = render({ admission: { certManager: { enabled: true } } });
    const { spec } = find<{ spec }>(own, 'Certificate', 'berth-webhook');
    expect(spec).toMatchObject({ secretName: mounted(own), dnsNames: [HOST] });
    expect(find(own, 'Issuer', spec.issuerRef.name).spec).toEqual({ selfSigned: {} });
    expect(registration(own).metadata.annotations).toEqual({
      'cert-manager.io/inject-ca-from': 'berth-system/berth-webhook',
    });
    expect(JSON.stringify(own)).not.toMatch(/caBundle|"kind":"Secret"/);

    const issuerRef = { kind: 'ClusterIssuer', name: 'internal' };
    const given = render({ admission: { certManager: { enabled: true, issuerRef } } });
    expect(find<{ spec }>(given, 'Certificate', 'berth-webhook').spec.issuerRef).toEqual(issuerRef);
    expect(kinds(given)).not.toContain('Issuer');
  });

  test('can use an existing Secret, whose CA it must know', () => {
    const objects = render({ admission: { existingSecret: 'mine', caBundle: CA } });
    expect([mounted(objects), decoded(registration(objects).webhooks[0].clientConfig.caBundle)]).toEqual(['mine', CA]);
    expect(kinds(objects)).not.toContain('Secret');
    expect(() => render({ admission: { existingSecret: 'mine' } })).toThrow('set admission.caBundle');
    expect(() => render({ admission: { existingSecret: 'mine', certManager: { enabled: true } } })).toThrow('not both');
  });

  test('leaves no trace when it is off', () => {
    const objects = render({ admission: { enabled: false }, networkPolicy: { enabled: true } });
    expect(JSON.stringify(objects)).not.toMatch(/webhook|admission/i);
  });

  test('is opened by the NetworkPolicy', () => {
    const webhookFrom = [{ ipBlock: { cidr: '192.0.2.1/32' } }];
    const objects = render({ admission: { port: 10250 }, networkPolicy: { enabled: true, webhookFrom } });
    expect(find<{ spec }>(objects, 'NetworkPolicy').spec.ingress).toContainEqual({
      ports: [{ protocol: 'TCP', port: 10250 }],
      from: webhookFrom,
    });
  });

  test('gives Berth no right on Secrets or webhook configurations', () => {
    const resources = render().flatMap(({ rules = [] }) => rules.flatMap((rule) => rule.resources ?? []));
    expect(resources).toContain('pods');
    expect(resources.filter((name) => /secret|webhook|\*/.test(name))).toEqual([]);
  });
});
