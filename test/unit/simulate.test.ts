import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, jest, test } from '@jest/globals';
import { simulate } from '../../src/cli/simulate.js';
import { loadConfig } from '../../src/config/load.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { Past } from '../../src/simulate/past.js';
import { parseTrace } from '../../src/simulate/trace.js';
import { berth, pod } from '../support/manifests.js';

const folder = mkdtempSync(join(tmpdir(), 'berth-simulate-'));
afterAll(() => rmSync(folder, { recursive: true }));

function file(name: string, content: string | Buffer) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const AUTO = file('auto.yaml', 'gpu: { defaultSlots: auto }');

async function printed(trace: string | Buffer, options = {}) {
  const write = jest.spyOn(process.stdout, 'write').mockReturnValue(true);
  try {
    await simulate({ trace: file('trace.csv', trace), nodes: ['1x8'], config: [AUTO], output: 'text', ...options });
    return write.mock.calls.join('');
  } finally {
    write.mockRestore();
  }
}

const report = async (trace, options = {}) => JSON.parse(await printed(trace, { ...options, output: 'json' }));
const firstRun = async (trace, options = {}) => (await report(trace, options)).runs[0];
const csv = (more: string, ...rows: string[]) => [`submitted,duration,gpus${more}`, ...rows].join('\n');
const team = (name: string, labels) =>
  file(
    `${name}.json`,
    JSON.stringify({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels: berth(labels) } }),
  );

describe('a trace', () => {
  const JOB = { submitted: Date.parse('2024-03-13T10:00:05Z'), durationMs: 5400_000, gpus: 2, team: 'vision' };

  test.each([
    ["Berth's columns", csv(',team', '2024-03-13T11:00:05+01:00,5400,2,vision')],
    ['seconds since 1970', csv(',team', '1710324005,1h30m,2,vision')],
    ['Philly', 'timestamp,duration,num_gpus,gpu_time,cluster\n2024-03-13 10:00:05,5400.0,2,1,vision'],
    ['ITP', 'job_id,submission_time,duration,num_gpu,team\nx,1710324005,5400,2,vision'],
    [
      'sacct',
      'JobName|Account|Submit|Elapsed|AllocTRES\n"a|vision|2024-03-13T10:00:05|01:30:00|gres/gpu=2,gres/gpu:a100=2,gres/gpumem=8G',
    ],
    [
      'a spreadsheet',
      'Jobs of March;;\r\n\r\n"Team"; GPUs;Duration;Submitted;\r\nVision;2,0;5400,00;2024/03/13 10:00:05;\r\n;;;;\r\n',
    ],
  ])('is read from %s', (_name, text) => {
    expect(parseTrace(text, 'f')).toMatchObject({ jobs: [JOB], skipped: [] });
  });

  test('of sacct has limits, sizes and real starts, and its steps are no jobs', () => {
    const { jobs, skipped } = parseTrace(
      `JobID|User|Submit|Start|End|Timelimit|Priority|AllocTRES
1|ml|2024-03-01T10:00:00|2024-03-01T10:00:30|2024-03-02T10:00:30|2-00:00:00|900|cpu=8,gres/gpu:a100=3,gres/gpu:t4=1,mem=1.5G
1.batch||2024-03-01T10:00:30|2024-03-01T10:00:30|2024-03-02T10:00:30|||cpu=8,gres/gpu=4
1.0||2024-03-01T10:00:30|2024-03-01T10:00:30|2024-03-02T10:00:30|||cpu=8,gres/gpu=4
2|ml|2024-03-01T10:00:00|None|Unknown|UNLIMITED|900|
3|ml|2024-03-01T10:00:00|2024-03-01T10:00:00|2024-03-01T10:00:01|UNLIMITED|900|cpu=1`,
      'f',
    );
    const submitted = Date.parse('2024-03-01T10:00:00Z');
    const times = { submitted, started: submitted + 30_000, durationMs: 86_400_000, limitSeconds: 172_800 };
    expect(jobs).toEqual([{ ...times, gpus: 4, cpu: 8, memory: 1.5 * 2 ** 30, team: 'ml' }]);
    expect(skipped).toEqual([
      { reason: 'it is a step of a job', count: 2, first: 'line 3' },
      { reason: 'it never started', count: 1, first: 'line 5' },
      { reason: 'it has no GPU', count: 1, first: 'line 6' },
    ]);
  });

  test.each([
    [csv('', '0,1,1', '', '01/02/2024,1,1'), 'f, line 4: submitted is "01/02/2024"; write a time such as'],
    [csv('', '2024-02-30,1,1'), 'line 2: submitted is "2024-02-30"'],
    [csv('', '1710324005000,1,1'), 'line 2: submitted is "1710324005000"'],
    [csv('', '0,"1,200",1'), 'line 2: duration is "1,200"'],
    [csv('', '0,1,200,1'), 'line 2: it has 4 cells, and the header has 3'],
    [csv('', '0,-5,1'), 'line 2: duration is "-5"'],
    [csv('', '0,1,0.5'), 'line 2: gpus is "0.5"; write a whole number'],
    [csv(',memory', '0,1,1,64'), 'line 2: memory is "64"; write an amount with its unit'],
    [csv(',gpus', '0,1,1,2'), 'line 1: two columns are named gpus'],
    [csv(',team', '0,1,1,a', '0,1,1,"b', '0,1,1,c'), 'line 3: not valid CSV: Quote Not Closed'],
    ['submitted,gpus\n0,1', 'line 1: the header has no column duration'],
    [csv('', '45352.42,1,1'), "look like a spreadsheet's day numbers"],
    ['submitted;duration;gpus\n0;1.200;1', 'line 2: duration is "1.200", which can mean two numbers'],
    ['id,submitted,duration,gpus\nTotal,9,9,9', 'Skipped 1 (line 2): it is a row of totals.'],
    ['', 'found no header'],
    [csv('', '0,,1'), 'f has no GPU job\nSkipped 1 (line 2): its cell for duration is empty.'],
    [csv('', '0,1,1\n'.repeat(1_000_100)), 'more than 1,000,000 rows'],
  ])('is refused with the line and the cause (%#)', (text, message) => {
    expect(() => parseTrace(text, 'f')).toThrow(message);
  });

  test('gives the same result in UTF-16 and out of order', async () => {
    const rows = ['0,100,8', '10,50,4', '20,70,8'];
    const saved = Buffer.from(`\ufeff${csv('', ...rows.toReversed())}`, 'utf16le');
    expect(await printed(saved)).toBe(await printed(csv('', ...rows)));
  });
});

describe('a replay', () => {
  test('runs each config on each set of nodes', async () => {
    const config = [file('one.yaml', ''), AUTO];
    const { runs } = await report(csv('', '0,100,4', '0,100,4'), { config, nodes: ['1x8', '1x8+1x4'] });
    expect(runs.map((run) => [run.config, run.gpus, run.jobs, run.utilization, run.wait])).toEqual([
      [config[0], 8, 2, 0.5, { meanSeconds: 50, p95Seconds: 100, maxSeconds: 100 }],
      [AUTO, 8, 2, 1, { meanSeconds: 0, p95Seconds: 0, maxSeconds: 0 }],
      [config[0], 12, 2, 0.6667, { meanSeconds: 0, p95Seconds: 0, maxSeconds: 0 }],
      [AUTO, 12, 2, 0.6667, { meanSeconds: 0, p95Seconds: 0, maxSeconds: 0 }],
    ]);
  });

  test('starts a job that is larger than a node whole, and names those that never fit', async () => {
    const trace = csv('', '0,100,8', '10,100,12', '20,1,17', '30,1,1000000000');
    expect(await firstRun(trace, { nodes: ['2x8'] })).toMatchObject({
      wait: { maxSeconds: 90 },
      neverStartedReasons: [{ reason: 'no nodes have room for it, even when empty', jobs: 2 }],
    });
  });

  test('reserves for a large job, and lets a job with a limit fill in', async () => {
    const trace = csv(',team,limit', '0,3000,4,a,3000', '1,100,8,large,', '700,5000,4,long,', '800,100,4,short,100');
    const waits = async (config) =>
      (await firstRun(trace, { config: [config] })).teams.map(({ wait }) => wait.maxSeconds);
    expect(await waits(AUTO)).toEqual([0, 2999, 2400, 0]);
    expect((await waits(file('off.yaml', 'gpu: { defaultSlots: auto, reserveAfter: off }')))[1]).toBe(5699);
  });

  test('counts preemptions, the work that they lost, and both waits of the victim', async () => {
    expect(await firstRun(csv(',priority', '0,7200,8,0', '1800,600,1,10'))).toMatchObject({
      preemptions: 1,
      lostGpuHours: 4,
      wait: { maxSeconds: 600 },
    });
  });

  test("follows the labels of a team's namespace, and says which it cannot read", async () => {
    const nodes = [`1x8+${team('a', { 'gpu-max': '4', 'gpu-weight': 'high' })}`];
    const { runs, notes } = await report(csv(',team', '0,100,4,a', '0,100,4,a', '0,100,8,a'), { nodes });
    expect(runs[0]).toMatchObject({ wait: { maxSeconds: 100 }, neverStarted: 1 });
    expect(notes).toEqual([expect.stringContaining('gpu-weight of namespace a is "high"')]);
  });

  test('lets past use count under a half-life', async () => {
    const trace = csv(',team', '0,7200,8,a', '1,600,8,b', '7300,600,8,a', '7301,600,8,b', '7302,600,8,b');
    const worstOfA = async (more) => {
      const config = [file('fair.yaml', `gpu: { defaultSlots: auto, reserveAfter: off, order: fair, ${more} }`)];
      return (await firstRun(trace, { config })).teams[0].wait.maxSeconds;
    };
    expect(await worstOfA('usageHalfLife: 7d')).toBe(1700);
    expect(await worstOfA('')).toBeLessThan(1700);
  });

  test('ends although two jobs outlast their max-runtime', async () => {
    const nodes = [`1x8+${team('a', { 'max-runtime': '1h' })}`];
    expect(await printed(csv(',team', '0,9000,8,a', '0,9000,8,a'), { nodes })).toContain('1 job never finished');
  });

  test('takes nodes from manifests and tables, with their slots and CPUs', async () => {
    const node = (labels) => `{ apiVersion: v1, kind: Node, metadata: { name: n1, labels: { ${labels} } },
      spec: { unschedulable: true, taints: [{ key: gpu, effect: NoSchedule }] }, status: { capacity: { amd.com/gpu: 4 } } }`;
    const worst = async (name, text) =>
      (await firstRun(csv(',cpu', '0,10,1,4', '0,10,1,4', '0,10,1,4'), { nodes: [file(name, text)] })).wait.maxSeconds;
    expect(await worst('n.yaml', node(''))).toBe(0);
    expect(await worst('n.yaml', node('berth.scheduler/gpu-slots: "2"'))).toBe(10);
    expect(await worst('n.csv', 'gpus,cpu\n8,4')).toBe(20);
    await expect(worst('n.yaml', node('berth.scheduler/gpu-slots: 2'))).rejects.toThrow('line 1: metadata.labels');
  });

  test('says how jobs can share nodes, if no config is given and they could', async () => {
    const notesFor = async (row) => (await report(csv('', row), { nodes: ['1x8'], config: undefined })).notes;
    expect([await notesFor('0,10,4'), await notesFor('0,10,8')]).toEqual([[expect.stringContaining('auto')], []]);
  });

  test("ignores a node's closes-at", async () => {
    const node = `{ apiVersion: v1, kind: Node, status: { capacity: { nvidia.com/gpu: 4 } },
      metadata: { name: n1, annotations: { berth.scheduler/closes-at: "2040-01-01T00:00:00Z" } } }`;
    expect((await firstRun(csv('', '0,10,1'), { nodes: [file('n.yaml', node)] })).neverStarted).toBe(0);
  });

  test.each([
    ['200', 'is not a size such as 200x8'],
    ['4x0', 'no node of 4x0 has a GPU'],
    ['999999999999x8', 'at most 10,000 nodes'],
  ])('refuses --nodes %s', async (nodes, message) => {
    await expect(printed(csv('', '0,1,1'), { nodes: [nodes] })).rejects.toThrow(message);
  });

  test('keeps names as text, and plots the means over time', async () => {
    const html = join(folder, 'page.html');
    const text = await printed(csv(',team', '0,100,8,</script><img src=x>\x1b[2J', '0,100,4,b'), { html });
    const page = readFileSync(html, 'utf8');
    expect(text + page).not.toContain('\x1b');
    expect(page).not.toContain('<img');
    const [used, waiting] = JSON.parse(/"application\/json">(.*?)<\/script>/.exec(page)[1]).map(
      ({ series }) => series[0].values,
    );
    expect([used[0], used.at(-1), waiting[0], waiting.at(-1)]).toEqual([8, 4, 1, 0]);
  });
});

test("a cluster's pods become jobs, with each run of a gang as one", () => {
  const at = (seconds: number) => new Date(1e12 + seconds * 1000).toISOString();
  const past = new Past(loadConfig(undefined, PLUGINS), PLUGINS, 1e12 + 100_000);
  const add = (name: string, [made, start, end]: number[], options = {}) => {
    const { metadata, spec } = pod(name, { gpus: 2, ...options });
    past.add({
      metadata: { ...metadata, uid: name, namespace: 'ml', creationTimestamp: at(made) },
      spec: { ...spec, schedulerName: 'default-scheduler', nodeName: start && 'node' },
      status: {
        phase: end ? 'Failed' : 'Running',
        conditions: start && [{ type: 'PodScheduled', status: 'True', lastTransitionTime: at(start) }],
        containerStatuses: end && [{ state: { terminated: { finishedAt: at(end) } } }],
      },
    });
  };
  const gang = { labels: berth({ gang: 'g' }), annotations: berth({ 'gang-size': '2' }) };
  add('g-1', [0, 5, 20], gang);
  add('g-2', [1, 6, 21], gang);
  add('g-3', [30, 31, 40], gang);
  add('g-4', [30, 31, 40], gang);
  add('running', [50, 60]);
  add('waiting', [70]);
  add('web', [0, 1], { gpus: undefined });
  const { jobs, skipped } = past.toTrace();
  expect(jobs.map(({ submitted, started, durationMs, gpus }) => [started - submitted, durationMs, gpus])).toEqual([
    [6000, 15_000, 4],
    [1000, 9000, 4],
    [10_000, 40_000, 2],
  ]);
  expect(skipped).toEqual([{ reason: 'it has not started', count: 1, first: 'pod ml/waiting' }]);
});
