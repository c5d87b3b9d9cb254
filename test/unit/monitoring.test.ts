import { describe, expect, test } from '@jest/globals';
import type { V1Deployment, V1Service } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { Metrics } from '../../src/telemetry/metrics.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { alertRules, dashboardQueries, docsBlock, find, readRepo, render, repoPath } from '../support/deploy.js';
import { output, promtool } from '../support/tools.js';

interface Described {
  readonly name: string;
  readonly type: string;
  readonly help: string;
  readonly labelNames: string[];
}

const described = (metrics: Metrics): Described[] => metrics.registry.getMetricsAsArray() as unknown as Described[];

const alerts = alertRules().map(({ alert }) => alert);

describe('docs/install.md', () => {
  test('shows values that wire up the Prometheus Operator and Grafana', () => {
    const objects = render(parse(docsBlock('install.md', 'monitoring.yaml')) as object);
    const pod = find<V1Deployment>(objects, 'Deployment').spec?.template.metadata;
    const service = find<V1Service>(objects, 'Service', 'berth-metrics');
    expect(pod?.annotations?.['prometheus.io/scrape']).toBeUndefined();
    expect(service.spec?.selector).toEqual(pod?.labels);
    expect(find(objects, 'ServiceMonitor')).toMatchObject({
      metadata: { labels: { release: 'prometheus' } },
      spec: {
        selector: { matchLabels: service.metadata.labels },
        endpoints: [{ port: service.spec?.ports?.[0]?.name }],
      },
    });
    expect(find(objects, 'PrometheusRule')).toMatchObject({
      metadata: { labels: { release: 'prometheus' } },
      spec: parse(readRepo('deploy/chart/monitoring/alerts.yaml')),
    });
    expect(find(objects, 'ConfigMap', 'berth-dashboard')).toMatchObject({
      metadata: { labels: { grafana_dashboard: '1' } },
      data: { 'berth.json': readRepo('deploy/chart/monitoring/dashboard.json') },
    });
  });
});

describe('the alerts and the dashboard', () => {
  const queries = [...alertRules().map(({ expr }) => expr), ...dashboardQueries()];

  test('pass their promtool cases, of which each alert has one that fires', async () => {
    const file = 'deploy/chart/monitoring/alerts.test.yaml';
    expect(await output(await promtool(), ['test', 'rules', repoPath(file)])).toContain('SUCCESS');
    const { tests } = parse(readRepo(file)) as {
      tests: { alert_rule_test: { alertname: string; exp_alerts: unknown[] }[] }[];
    };
    const firing = tests.flatMap((entry) => entry.alert_rule_test).filter((check) => check.exp_alerts.length > 0);
    expect(new Set(firing.map((check) => check.alertname))).toEqual(new Set(alerts));
  });

  // Prometheus answers a query for a misspelt name with no data, not with an error.
  test('use only metrics and labels that Berth has', () => {
    const metrics = new Metrics(PLUGINS);
    metrics.includeProcess();
    const labelsOf = new Map(described(metrics).map((metric) => [metric.name, metric.labelNames]));
    const unknown = queries.flatMap((query) => {
      const names = [...query.matchAll(/berth_\w+/g)].map(([name]) => name.replace(/_bucket$/, ''));
      const known = ['namespace', 'exported_namespace', 'le', ...names.flatMap((name) => labelsOf.get(name) ?? [])];
      const used = [...query.matchAll(/(\w+)(?:=~|!=|=)"|by \(([^)]*)\)/g)].flatMap(([, matched, grouped]) =>
        (matched ?? grouped ?? '').split(', '),
      );
      return [...names.filter((name) => !labelsOf.has(name)), ...used.filter((label) => !known.includes(label))];
    });
    expect(unknown).toEqual([]);
  });

  test('show every metric', () => {
    const shown = dashboardQueries().join('\n');
    expect(described(new Metrics(PLUGINS)).filter(({ name }) => !shown.includes(name))).toEqual([]);
  });
});
