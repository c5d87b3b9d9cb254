// npm run docs: writes the generated pages of docs/reference. With --check it writes nothing, and fails if one is stale.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { format, resolveConfig } from 'prettier';
import { commandsPage } from './commands.js';
import { jsonPage } from './json.js';
import { keysPage } from './keys.js';
import { NOTICE, type Page } from './markdown.js';
import { metricsPage } from './metrics.js';
import { eventsPage, recordsPage } from './names.js';
import { chartPage, configPage } from './settings.js';

const PAGES: Record<string, () => Page | Promise<Page>> = {
  keys: keysPage,
  config: configPage,
  chart: chartPage,
  metrics: metricsPage,
  events: eventsPage,
  records: recordsPage,
  json: jsonPage,
  commands: commandsPage,
};

const { check } = parseArgs({ options: { check: { type: 'boolean' } } }).values;

for (const [name, make] of Object.entries(PAGES)) {
  const filepath = `docs/reference/${name}.md`;
  const { title, source, blocks } = await make();
  const markdown = [`# ${title}`, `${NOTICE} ${source}. Do not edit it.`, ...blocks].join('\n\n');
  const text = await format(markdown, { ...(await resolveConfig(filepath)), filepath });
  if (!check) writeFileSync(filepath, text);
  else if (!existsSync(filepath) || readFileSync(filepath, 'utf8') !== text) {
    process.stderr.write(`${filepath} is stale; run npm run docs\n`);
    process.exitCode = 1;
  }
}
