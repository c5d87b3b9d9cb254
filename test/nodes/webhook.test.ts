import { expect } from '@jest/globals';
import { containerOf, pidIn, pod, scenario, until } from './support/harness.js';

scenario("a probe from the chart's webhook restarts a container that hangs", async (s) => {
  const spec = { schedulerName: 'default-scheduler', restartPolicy: 'Always' };
  const container = { command: ['sh', '-c', 'echo ok >/tmp/index.html; exec httpd -f -p 8080 -h /tmp'] };
  const labels = { 'example.com/probed': 'true' };
  await s.create(pod('probed', { labels, container, spec }), pod('unprobed', { container, spec }));
  const names = ['probed', 'unprobed'];
  await until('both are ready', () => names.every((name) => containerOf(s.pod(name))?.ready));
  expect(names.map((name) => s.pod(name).spec.schedulerName)).toEqual(['berth', 'default-scheduler']);

  for (const name of names) process.kill(pidIn(s.pod(name)), 'SIGSTOP');
  await until('it is ready again after a restart', () => {
    const { restartCount, ready } = containerOf(s.pod('probed'));
    return restartCount === 1 && ready;
  });
  expect((await s.events('probed')).map(({ message }) => message)).toContainEqual(
    expect.stringContaining('failed liveness probe'),
  );
  expect(containerOf(s.pod('unprobed')).restartCount).toBe(0);
});
