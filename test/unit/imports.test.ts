import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { repoPath } from '../support/deploy.js';
import { run } from '../support/tools.js';

test('the import check lets only the registry import a plugin', async () => {
  const root = mkdtempSync(join(tmpdir(), 'berth-imports-'));
  const files = {
    'tsconfig.json': '{}',
    'src/plugins/a/own.ts': 'export {};',
    'src/plugins/a/plugin.ts': "import './own.js';",
    'src/plugins/registry.ts': "import './a/plugin.js';",
    'src/plugins/b/plugin.ts': "import '../a/own.js';",
    'src/cli/main.ts': "import '../plugins/registry.js'; import type {} from '../plugins/a/own.js';",
    'src/framework/core.ts': "import '../plugins/registry.js';",
  };
  try {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, name)), { recursive: true });
      writeFileSync(join(root, name), text);
    }
    const args = ['src', '--config', repoPath('.dependency-cruiser.js'), '--output-type', 'json'];
    const { stdout } = await run(repoPath('node_modules/.bin/depcruise'), args, { cwd: root });
    expect(
      JSON.parse(stdout)
        .summary.violations.map(({ from, rule }) => `${from}: ${rule.severity} ${rule.name}`)
        .sort(),
    ).toEqual([
      'src/cli/main.ts: error only-the-registry-imports-a-plugin',
      'src/framework/core.ts: error framework-imports',
      'src/plugins/b/plugin.ts: error no-plugin-imports-another',
    ]);
  } finally {
    rmSync(root, { recursive: true });
  }
});
