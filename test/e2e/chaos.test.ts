import { expect, test } from '@jest/globals';
import { reportFailure } from '../chaos/report.js';
import { CLUSTER, runChaos, runWithoutBerth } from '../chaos/run.js';
import { useCluster } from '../support/harness.js';

const c = useCluster(CLUSTER);

test('the observer finds promises broken by a scheduler without Berth', async () => {
  const { violations } = await runWithoutBerth(c, { seed: 1, seconds: 3 });
  expect(violations.map(({ promise }) => promise)).toEqual(
    expect.arrayContaining([
      'a node runs no more GPU jobs than it has slots',
      'a pair starts whole',
      'a namespace holds no more GPUs than its maximum',
      'only a job with a deadline starts on a closing node',
      'what can never fit is not placed',
      'run-once runs once, before the replicas',
      'all work finishes and nothing is left',
    ]),
  );
});

test('a short run of every kind of work keeps every promise under faults', async () => {
  const run = { seed: 1, seconds: 9 };
  const outcome = await runChaos(c, run);
  if (outcome.violations.length > 0) throw new Error(reportFailure(run, outcome));
  expect(outcome.faults.length).toBeGreaterThanOrEqual(5);
  expect(outcome.counts.pods).toBeGreaterThan(30);
});
