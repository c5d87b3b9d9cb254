// Teams on shared nodes. The last test is docs/lab.md from start to end, with its own manifests and commands.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { docsBlock, readRepo } from '../support/deploy.js';
import {
  berth,
  conditionOf,
  deployment,
  disruptionBudget,
  hasEnded,
  isServing,
  job,
  nodes,
  pod,
  until,
  useCluster,
} from '../support/harness.js';
import { MAIN, output } from '../support/tools.js';

const { gpu } = parse(docsBlock('lab.md', 'values.yaml')).config;
const c = useCluster({ config: { gpu: { ...gpu, reclaimAfter: '1s' } }, nodes: nodes('gpu', 2, { gpus: 8 }) });
const page = readRepo('docs/lab.md');
const steps = [...page.matchAll(/```sh\n(.*?)```/gs)].map(([, script]) => script);

const live = (team, app) =>
  c.pods({ ...(app && { app }) }, team).filter((each) => !hasEnded(each) && !each.metadata.deletionTimestamp);
const running = (team, app) => live(team, app).filter(isServing);
const trials = () => running('students').filter(({ metadata }) => metadata.name.startsWith('sweep-'));
const submit = (namespace, manifest) => c.create({ ...manifest, metadata: { ...manifest.metadata, namespace } });

const sweep = (team, gpus, count) => submit(team, job('sweep', { gpus }, { parallelism: count, completions: count }));
const status = async () => JSON.parse((await c.cli('status', '-A', '-o', 'json')).stdout);
const cordon = (node, unschedulable) => c.patch('Node', node, { spec: { unschedulable } });

test('a job does not take the last cores beside idle GPUs, although that node is the fuller', async () => {
  const start = async (name, options) => {
    await c.create(pod(name, options));
    return until(`${name} is bound`, () => c.nodeOf(name));
  };
  await start('loader', { gpus: 4, cpu: 4, on: 'gpu-1' });
  await start('trainer', { gpus: 2, cpu: '100m', on: 'gpu-2' });
  expect(await start('light', { gpus: 1, cpu: '100m' })).toBe('gpu-1');
  expect(await start('heavy', { gpus: 1, cpu: '3500m' })).toBe('gpu-2');
});

test('equal teams get equal GPUs whatever the size of their jobs, and status shows what each would get', async () => {
  const [large, small] = [c.namespace, await c.addNamespace()];
  const shares = async () => {
    const rows = (await status()).shares;
    return [large, small].map((team) => rows.find(({ namespace }) => namespace === team));
  };
  for (const node of ['gpu-1', 'gpu-2']) await cordon(node, true);
  await Promise.all([sweep(large, 4, 4), sweep(small, 1, 14)]);
  const tried = (team) => live(team).filter((each) => conditionOf(each, 'PodScheduled')).length;
  await until('all wait', () => tried(large) + tried(small) === 18);
  for (const node of ['gpu-1', 'gpu-2']) await cordon(node, false);
  await until('each has 8 GPUs', () => running(large).length === 2 && running(small).length === 8);
  expect(await shares()).toMatchObject(Array(2).fill({ held: 8, share: 8 }));
  await c.patch('Namespace', large, { metadata: { labels: berth({ 'gpu-max': '4' }) } });
  expect(await shares()).toMatchObject([{ share: 4 }, { share: 12 }]);
  await cordon('gpu-2', true);
  expect(await shares()).toMatchObject([{ share: 4 }, { share: 4 }]);
});

test('guarantees that exceed the cluster shrink in proportion, with a warning', async () => {
  const rich = await c.addNamespace(berth({ 'gpu-guarantee': '24' }));
  await sweep(rich, 2, 8);
  await until('one team has all GPUs', () => running(rich).length === 8);
  const borrowers = running(rich).map(({ metadata }) => metadata.uid);
  const poor = await c.addNamespace(berth({ 'gpu-guarantee': '8' }));
  await sweep(poor, 2, 4);
  await until('the other has taken 4 back', () => running(poor).length === 2);
  await until('both teams are waiting for more', () => live(rich).length === 8 && live(poor).length === 4);
  const { shares, notes } = await status();
  expect([rich, poor].map((team) => shares.find(({ namespace }) => namespace === team))).toMatchObject([
    { guarantee: 12, held: 12 },
    { guarantee: 4, held: 4 },
  ]);
  expect(notes).toContainEqual(expect.stringContaining('add up to 32 GPUs, and the usable nodes have 16'));
  expect(running(rich).filter(({ metadata }) => borrowers.includes(metadata.uid))).toHaveLength(6);
  for (const [team, gpus] of [
    [rich, 12],
    [poor, 4],
  ])
    await until(`${team} is told`, async () =>
      (await c.events(team, 'default')).some(({ message }) => message.endsWith(`This namespace is guaranteed ${gpus}`)),
    );
});

test('a guarantee is taken back on another node if the first is cordoned while its victim stops', async () => {
  const owner = await c.addNamespace(berth({ 'gpu-guarantee': '8' }));
  const slowToStop = { gpus: 8, stopAfter: 600, spec: { terminationGracePeriodSeconds: 601 } };
  await c.create(job('guest', slowToStop, { parallelism: 2, completions: 2 }));
  await until('all GPUs are lent', () => running(c.namespace).length === 2);
  await submit(owner, job('train', { gpus: 8 }));
  const leaving = () => c.pods().filter(({ metadata }) => metadata.deletionTimestamp);
  const first = await until('one guest is evicted', () => leaving()[0]);
  await cordon(first.spec.nodeName, true);
  await until('the other is evicted too', () => leaving().length === 2);
  for (const { metadata } of leaving()) await c.delete('Pod', metadata.name, { gracePeriodSeconds: 0 });
  const { spec } = await until('the owner runs', () => running(owner)[0]);
  expect(spec.nodeName).not.toBe(first.spec.nodeName);
});

test('a guarantee is lent neither to an opt-out nor to what a budget keeps', async () => {
  const owner = await c.addNamespace(berth({ 'gpu-guarantee': '8' }));
  const optedOut = { gpus: 8, annotations: berth({ 'no-evict': 'true' }) };
  const keptOff = (app) =>
    until(`${app} may not borrow`, () =>
      live(c.namespace, app).some(({ metadata }) => c.whyPending(metadata.name).includes('could not evict it')),
    );
  await c.create(disruptionBudget('serve', { app: 'serve' }, { minAvailable: 1 }));
  await c.create(job('firm', optedOut, { parallelism: 2, completions: 2 }));
  await until('one has the GPUs that nobody is guaranteed', () => running(c.namespace).length === 1);
  await c.create(deployment('serve', { gpus: 1 }));
  await Promise.all(['firm', 'serve'].map(keptOff));
  await submit(owner, job('train', { gpus: 8 }));
  await until('the owner runs', () => running(owner)[0]);
  expect(running(c.namespace)).toHaveLength(1);
});

test('a pod that is stuck on a lost node does not use up its guarantee', async () => {
  const owner = await c.addNamespace(berth({ 'gpu-guarantee': '8' }));
  await submit(owner, pod('stuck', { gpus: 8, on: 'gpu-1' }));
  await c.create(job('guest', { gpus: 8, on: 'gpu-2' }));
  await until('both run', () => running(owner)[0] && running(c.namespace)[0]);
  await c.kubelet.setNodeReady('gpu-1', false);
  await c.plane.admin.delete({ kind: 'Pod', namespace: owner, name: 'stuck' }, { gracePeriodSeconds: 1 });
  const held = async () => (await status()).shares.find(({ namespace }) => namespace === owner).held;
  await until('it no longer counts', async () => (await held()) === 0);
  await submit(owner, job('train', { gpus: 8 }));
  await until("the owner has the guest's node", () => running(owner, 'train')[0]);
  await c.kubelet.setNodeReady('gpu-1', true);
});

test('an administrator sets up a lab and runs it for a day', async () => {
  const cwd = mkdtempSync(join(c.plane.workspace.root, 'lab-'));
  for (const file of ['teams.yaml', 'notebook.yaml', 'sweep.yaml'])
    writeFileSync(join(cwd, file), docsBlock('lab.md', file));
  const env = { KUBECONFIG: c.kubeconfig(), KUBECACHEDIR: join(cwd, 'cache') };
  const tools = `kubectl() { '${c.plane.binaries.kubectl}' "$@"; }; berth() { '${process.execPath}' '${MAIN}' "$@"; }`;
  const shell = (script) => output('bash', ['-ec', `${tools}\n${script}`], { cwd, env });
  const nextStep = () => shell(steps.shift());
  const limitTo = (time) => shell(`kubectl label namespace students berth.scheduler/max-runtime=${time} --overwrite`);

  await nextStep();
  const urgent = pod('urgent', { spec: { priorityClassName: 'urgent' } });
  await until('only vision may be urgent', () => submit('vision', urgent));
  await until('the students may not', () =>
    submit('students', urgent).then(
      () => false,
      ({ message }) => message.includes('exceeded quota: no-urgent'),
    ),
  );

  expect(await nextStep()).toMatch(/11 pods would run.*5 pods would wait.*gpu-max.*Shares:/s);
  await until('the students hold their maximum', () => running('students').length === 12);
  const [notebook] = running('students', 'notebook');

  // The notebook could be taken like any other job, but is to have its turn first.
  await submit('vision', job('train', { gpus: 8, on: notebook.spec.nodeName === 'gpu-1' ? 'gpu-2' : 'gpu-1' }));
  await until('vision has taken a node back', () => running('vision', 'train')[0]);
  await until('the sweep has replaced its pods', () => live('students').length === 17);
  await until('the students have one node left', () => running('students').length === 8);
  expect((await c.get('Job', 'sweep', 'students')).status.failed).toBeUndefined();
  expect(await shell(/`(berth explain job\/sweep.*?)`/.exec(page)[1])).toMatch(
    /had to stop.*more GPUs than it is guaranteed/s,
  );

  await limitTo('5s');
  const replacement = await until('the notebook has had its turn', () =>
    live('students', 'notebook').find(({ metadata }) => metadata.uid !== notebook.metadata.uid),
  );
  await limitTo('8h');
  await until('a trial has its GPU', () => trials().length === 8);
  expect(await shell('berth explain notebook-0 -n students')).toMatch(/number 9 of 9.*had to stop.*max-runtime/s);

  await nextStep();
  expect(await shell('berth status -A')).toMatch(/^1 +students +statefulset\/notebook .*expedited/m);
  await c.kubelet.finish(trials()[0]);
  await until(
    'the notebook is back',
    () => running('students', 'notebook')[0]?.metadata.uid === replacement.metadata.uid,
  );

  await shell('kubectl delete -n students -f sweep.yaml -f notebook.yaml; kubectl delete -n vision job train');
  await nextStep();
  await submit('vision', job('endless', { gpus: 1, on: 'gpu-1' }));
  await submit('vision', job('brief', { gpus: 1, on: 'gpu-1' }, { activeDeadlineSeconds: 600 }));
  await until('only the Job with a deadline starts there', () => running('vision', 'brief')[0]);
  expect(await shell('berth explain job/endless -n vision')).toContain(
    'not sure to end before the maintenance of gpu-1',
  );
  await nextStep();
  await until('the node is open again', () => running('vision', 'endless')[0]);

  await nextStep();
  await shell('kubectl apply -n students -f notebook.yaml');
  await until('the team is paused', () =>
    JSON.stringify(live('students', 'notebook')).includes('its namespace is paused'),
  );
  await shell('kubectl label namespace students berth.scheduler/gpu-max=12 --overwrite');
  await until('it goes on', () => running('students', 'notebook')[0]);
  expect(steps).toEqual([]);
});
