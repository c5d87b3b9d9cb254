import { cpSync, existsSync, mkdirSync, statSync } from 'node:fs';
import { basename, join, posix } from 'node:path';
import { expect, test } from '@jest/globals';
import { Component } from '../../src/sandbox/component.js';
import { freePort, LOOPBACK } from '../../src/sandbox/ports.js';
import { probe } from '../../src/sandbox/probe.js';
import { readRepo, repoPath } from '../support/deploy.js';
import { useCluster } from '../support/harness.js';
import { output, run } from '../support/tools.js';

const c = useCluster({ berth: false });

interface Stage {
  readonly root: string;
  readonly env: Record<string, string>;
  /** What the instructions that touch no file said last. */
  readonly settings: Record<string, string>;
  workdir: string;
}

/** Follows the Dockerfile with a folder for each stage, and this machine's Node in place of the base image. */
async function build(folder: string): Promise<Stage> {
  const context = readRepo('.dockerignore')
    .split('\n')
    .flatMap((line) => (line.startsWith('!') ? [line.slice(1)] : []));
  const stages = new Map<string, Stage>();
  let stage: Stage = { root: folder, env: {}, settings: {}, workdir: '/' };
  for (const [, instruction = '', rest = ''] of readRepo('Dockerfile').matchAll(/^([A-Z]+) (.*)$/gm)) {
    const words = rest.split(' ');
    const here = join(stage.root, stage.workdir);
    if (instruction === 'FROM') {
      expect(words[0]).toBe('${BASE_IMAGE}');
      stage = { root: join(folder, `stage-${stages.size}`), env: {}, settings: {}, workdir: '/' };
      stages.set(words[2] ?? 'last', stage);
    } else if (instruction === 'WORKDIR') {
      stage.workdir = posix.resolve(stage.workdir, rest);
      mkdirSync(join(stage.root, stage.workdir), { recursive: true });
    } else if (instruction === 'ENV') {
      Object.assign(stage.env, Object.fromEntries(words.map((word) => word.split('='))));
    } else if (instruction === 'RUN') {
      const env = { NODE_ENV: '', npm_config_prefer_offline: 'true', ...stage.env };
      await output('sh', ['-c', rest], { cwd: here, env, timeoutMs: 240_000 });
    } else if (instruction === 'COPY') {
      const from = words[0]?.startsWith('--from=') ? stages.get(words.shift()?.slice(7) ?? '') : undefined;
      const target = join(here, words.pop() ?? '');
      for (const word of words) {
        if (!from) expect(context).toContain(word);
        const source = from ? join(from.root, word) : repoPath(word);
        const destination = statSync(source).isDirectory() ? target : join(target, basename(word));
        cpSync(source, destination, { recursive: true, verbatimSymlinks: true });
      }
    } else {
      expect(['ARG', 'USER', 'EXPOSE', 'ENTRYPOINT', 'CMD']).toContain(instruction);
      stage.settings[instruction] = rest;
    }
  }
  return stage;
}

test("the Dockerfile's steps give a non-root image without dev dependencies or the sandbox, whose entry point serves", async () => {
  const { workspace } = c.plane;
  const { root, workdir, env, settings } = await build(workspace.folder(workspace.root));
  expect(settings.USER).toMatch(/^[1-9]\d*:[1-9]\d*$/);
  const unwanted = ['src', 'dist/sandbox', 'node_modules/typescript', 'node_modules/jest', 'node_modules/eslint'];
  expect(unwanted.filter((path) => existsSync(join(root, workdir, path)))).toEqual([]);

  const [program, main = ''] = JSON.parse(settings.ENTRYPOINT ?? '') as string[];
  expect(program).toBe('node');
  expect(await run(process.execPath, [join(root, main), 'demo'], { env })).toEqual({
    code: 1,
    stdout: '',
    stderr: 'berth: the demo is not in the container image; it is in the npm package berth-scheduler\n',
  });
  const [listen, metrics] = [`${LOOPBACK}:${await freePort()}`, `${LOOPBACK}:${await freePort()}`];
  const container = new Component(workspace, {
    name: 'image',
    env,
    command: () => [
      process.execPath,
      join(root, main),
      ...(JSON.parse(settings.CMD ?? '') as string[]),
      `--config=${repoPath('deploy/manifests/berth.yaml')}`,
      `--kubeconfig=${c.plane.kubeconfig('image', c.sandbox.berthToken)}`,
      `--listen=${listen}`,
      `--metrics-listen=${metrics}`,
    ],
    ready: async () => (await probe(`http://${metrics}/readyz`)).status === 200,
  });
  await container.start();
  // As a container's first process it has no default action for SIGTERM, so it must handle it itself.
  await container.stop();
  expect(container.exitCode).toBe(0);
}, 300_000);
