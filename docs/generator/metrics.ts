import { PLUGINS } from '../../src/plugins/registry.js';
import { Metrics } from '../../src/telemetry/metrics.js';
import { code, required, table, type Page } from './markdown.js';
import { commentOf, declarationOf } from './source.js';
import { documentsOf, itemsOf } from './yaml.js';

interface Metric {
  readonly name: string;
  readonly type: string;
  readonly help: string;
  readonly labelNames: string[];
}

interface Alert {
  readonly alert: string;
  readonly for?: string;
  readonly labels: { readonly severity: string };
  readonly annotations: { readonly summary: string };
}

export function metricsPage(): Page {
  const metrics = new Metrics(PLUGINS).registry.getMetricsAsArray() as unknown as Metric[];
  const [rules] = documentsOf('deploy/chart/monitoring/alerts.yaml');
  return {
    title: 'Metrics and alerts',
    source: "each metric's help, and [alerts.yaml](../../deploy/chart/monitoring/alerts.yaml)",
    blocks: [
      '## Metrics',
      commentOf(declarationOf('Metrics', 'src/telemetry/metrics.ts')),
      table(
        ['Metric', 'Type', 'Labels', 'Meaning'],
        metrics
          .sort((a, b) => a.name.localeCompare(b.name, 'en'))
          .map(({ name, type, labelNames, help }) => [code(name), type, labelNames.map(code).join(', '), help]),
      ),
      '## Alerts',
      table(
        ['Alert', 'Severity', 'After', 'Meaning', 'What to do'],
        itemsOf<Alert>(rules?.getIn(['groups', 0, 'rules'])).map(({ item, comment }) => [
          code(item.alert),
          item.labels.severity,
          item.for ?? 'at once',
          item.annotations.summary.replace(/\{\{ \$labels\.(\w+) \}\}/g, '_$1_'),
          required(comment, `the alert ${item.alert}`),
        ]),
      ),
    ],
  };
}
