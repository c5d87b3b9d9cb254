// npm run test:versions -- [jest arguments]: the tests on the versions that CI does not run.
import { spawnSync } from 'node:child_process';
import { delimiter, dirname } from 'node:path';
import { cached, condaInstaller, defaultSearch } from '../../src/sandbox/cache.js';

const PAIRS = [
  { kubernetes: '1.30', node: '20' },
  { kubernetes: '1.32', node: '24' },
];

async function folderOfNode(major: string): Promise<string> {
  if (process.versions.node.startsWith(`${major}.`)) return dirname(process.execPath);
  const install = condaInstaller([`nodejs=${major}`]);
  return cached(`node-${major}-${process.arch}`, ['node', 'npm'], defaultSearch(), install);
}

for (const { kubernetes, node } of PAIRS) {
  console.log(`Kubernetes ${kubernetes}, Node ${node}`);
  const PATH = [await folderOfNode(node), process.env.PATH].join(delimiter);
  const env = { ...process.env, PATH, BERTH_KUBERNETES_VERSION: kubernetes };
  for (const script of ['test', 'test:deploy']) {
    const args = ['run', script, '--', '--passWithNoTests', ...process.argv.slice(2)];
    if (spawnSync('npm', args, { env, stdio: 'inherit' }).status !== 0) process.exitCode = 1;
  }
}
