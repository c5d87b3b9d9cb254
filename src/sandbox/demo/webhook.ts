import type { Settings } from '../berth.js';
import type { Example } from './stage.js';

/** As the comment in the example's file has it. */
export const ADMISSION: Settings = {
  policies: [
    {
      name: 'spark-driver',
      selector: { matchLabels: { 'spark-role': 'driver' } },
      livenessProbe: { httpGet: { path: '/api/v1/applications', port: 4040 }, initialDelaySeconds: 60 },
      adopt: true,
    },
  ],
};

export const webhook: Example = {
  name: 'webhook',
  title: 'A pod that its user cannot edit gets a liveness probe and a scheduler from a policy',
  async play(stage) {
    await stage.apply();
    const { metadata, spec } = await stage.serving('report');
    stage.check('it names Berth as its scheduler', spec.schedulerName === 'berth');
    stage.check(
      'its container has a liveness probe',
      spec.containers.every((container) => 'livenessProbe' in container),
    );
    stage.check(
      'it records the policy spark-driver',
      !!metadata.annotations?.['record.berth.scheduler/policies']?.includes('spark-driver'),
    );
  },
};
