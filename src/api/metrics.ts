/**
 * A metric that a plugin owns. Label values must come from fixed sets, so that no series grows with the cluster. Only a
 * gauge that is set at each scrape may have the label `namespace`, and it is served only with `metrics.namespaces`.
 */
export interface MetricSpec {
  /** Without the prefix `berth_`. */
  readonly name: string;
  /** A histogram is of seconds, from one to a day. */
  readonly type: 'counter' | 'gauge' | 'histogram';
  readonly help: string;
  readonly labels: readonly string[];
}

function specOf(type: MetricSpec['type']): (name: string, help: string, ...labels: string[]) => MetricSpec {
  return (name, help, ...labels) => ({ name, type, help, labels });
}

export const counter = specOf('counter');
export const gauge = specOf('gauge');
export const histogram = specOf('histogram');

/** A value to add to a counter, to set a gauge to, or for a histogram to observe. */
export interface Sample {
  readonly kind: 'sample';
  readonly metric: MetricSpec;
  readonly value: number;
  readonly labels: Readonly<Record<string, string>>;
}

export function sample(metric: MetricSpec, value: number, labels: Sample['labels'] = {}): Sample {
  return { kind: 'sample', metric, value, labels };
}
