import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { readManifestFiles } from '../../src/cli/manifest-files.js';
import { berth, pod, podTemplate } from '../support/manifests.js';
import { MAIN, output, run } from '../support/tools.js';

const root = mkdtempSync(join(tmpdir(), 'berth-check-'));
afterAll(() => rmSync(root, { recursive: true }));

function write(name: string, content: string | Buffer): string {
  mkdirSync(join(root, name, '..'), { recursive: true });
  writeFileSync(join(root, name), content);
  return join(root, name);
}

const namesIn = async (path: string, recursive = false) =>
  (await readManifestFiles([path], recursive)).flatMap(({ entries }) =>
    entries.map(({ object }) => object.metadata.name),
  );

test('a folder gives its manifests, however Windows has saved them, and with -R those below', async () => {
  const windows = (name: string) => `\ufeff${stringify(pod(name)).replaceAll('\n', '\r\n')}`;
  write('app/a.yaml', windows('utf-8'));
  write('app/b.yml', Buffer.from(windows('utf-16le'), 'utf16le'));
  write('app/c.json', Buffer.from(`\ufeff${JSON.stringify(pod('utf-16be'))}`, 'utf16le').swap16());
  write('app/README.md', 'Not: [a manifest');
  write('app/more/d.yaml', stringify(pod('below')));
  expect(await namesIn(join(root, 'app'))).toEqual(['utf-8', 'utf-16le', 'utf-16be']);
  expect(await namesIn(join(root, 'app'), true)).toHaveLength(4);
});

test('what cannot be read is an error that names the cause', async () => {
  await expect(namesIn(join(root, 'absent'))).rejects.toThrow(/cannot read .*absent.*no such file/);
  await expect(namesIn(join(write('bare/notes.txt', ''), '..'))).rejects.toThrow('it has no .yaml, .yml or .json file');
  await expect(namesIn(write('empty.yaml', '# nothing\n'))).rejects.toThrow('there is no object');
  await expect(namesIn(write('huge.yaml', Buffer.alloc(17 * 2 ** 20)))).rejects.toThrow('limit of 16 MiB');
});

test('--offline reads standard input beside files, needs no kubeconfig, and exits 1 for an error', async () => {
  const input = stringify(pod('client', { annotations: berth({ 'server-template': 'solver' }) }));
  const check = (...args: string[]) =>
    run(process.execPath, [MAIN, 'check', '--offline', '-f', '-', ...args], {
      input,
      env: { KUBECONFIG: '/nonexistent' },
    });
  const [alone, together] = await Promise.all([
    check('-o', 'json'),
    check('-f', write('solver.yaml', stringify(podTemplate('solver')))),
  ]);
  expect(alone.code).toBe(1);
  expect(JSON.parse(alone.stdout)).toMatchObject({
    ok: false,
    findings: [{ file: 'stdin', line: 6, severity: 'error', code: 'rule' }],
  });
  expect(together).toEqual({ code: 0, stdout: 'Checked 2 objects: 0 errors, 0 warnings.\n', stderr: '' });
});

test('completion offers commands, flags and files, to a shell and to kubectl, and is silent without a cluster', async () => {
  const env = { KUBECONFIG: '/nonexistent' };
  const offers = async (...args: string[]) =>
    (await output(process.execPath, args, { env })).replace(/\t.*/g, '').trim().split('\n');
  const forKubectl = join(root, 'kubectl_complete-berth');
  symlinkSync(MAIN, forKubectl);
  expect(
    await Promise.all([
      offers(MAIN, 'complete', '--', 'ex'),
      offers(forKubectl, 'check', '--off'),
      offers(MAIN, 'complete', '--', 'check', '-f', ''),
      offers(MAIN, 'complete', '--', 'explain', 'job/'),
    ]),
  ).toEqual([['explain', ':4'], ['--offline', ':4'], [':0'], [':4']]);
  const script = write('berth.bash', await output(process.execPath, [MAIN, 'completion', 'bash']));
  expect(await output('bash', ['-c', `source ${script} && complete -p berth`])).toMatch(/-F \S+ berth/);
});
