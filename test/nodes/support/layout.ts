// The cluster that every test file shares.
import type { RealNodeOptions } from './node.js';

export const BERTH_NAMESPACE = 'berth-system';

const FOR_BERTH = { images: ['berth', 'scheduler'], labels: { 'example.com/berth': 'true' } } as const;

export const NODES: readonly RealNodeOptions[] = [
  { name: 'node-1', ...FOR_BERTH },
  { name: 'node-2', ...FOR_BERTH },
  { name: 'node-3' },
];

const PROBED = {
  name: 'probed',
  selector: { matchLabels: { 'example.com/probed': 'true' } },
  livenessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, terminationGracePeriodSeconds: 1 },
  startupProbe: { httpGet: { port: 8080 }, periodSeconds: 1, failureThreshold: 120 },
  adopt: true,
};

/** Berth's defaults, but for two waits and a policy. */
export const CONFIG = {
  pair: { nodeLossTimeout: '5s' },
  evictor: { grace: '2s' },
  admission: { policies: [PROBED] },
};
