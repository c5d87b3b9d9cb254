import { execFile, execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { parseAllDocuments } from 'yaml';
import { helm } from './tools.js';

export const repoPath = (file: string): string => fileURLToPath(new URL(`../../${file}`, import.meta.url));
export const readRepo = (file: string): string => readFileSync(repoPath(file), 'utf8');

/** Does not block, because the simulated kubelets share the test's event loop. */
export const run = promisify(execFile);

export const CHART = repoPath('deploy/chart');
export const IMAGE = ['--set', 'image.repository=example.com/berth'];

export interface Rendered {
  readonly kind: string;
  readonly metadata: { name: string; namespace?: string; labels?: Record<string, string> };
}

export function documents(text: string): Rendered[] {
  return parseAllDocuments(text)
    .map((document) => document.toJS() as Rendered | null)
    .filter((object) => object !== null);
}

export function render(values: object = {}, kubeVersion = '1.34.3'): Rendered[] {
  const args = ['template', 'berth', CHART, '-n', 'berth-system', '--kube-version', kubeVersion, ...IMAGE, '-f', '-'];
  return documents(execFileSync(helm(), args, { input: JSON.stringify(values), encoding: 'utf8', stdio: 'pipe' }));
}

export function find<Body>(objects: Rendered[], kind: string, name = 'berth'): Rendered & Body {
  const found = objects.find((object) => object.kind === kind && object.metadata.name === name);
  if (!found) throw new Error(`there is no ${kind} ${name}`);
  return found as Rendered & Body;
}

/** The YAML block of a docs page whose first line is the comment `# title`. */
export function docsBlock(page: string, title: string): string {
  const blocks = [...readRepo(`docs/${page}`).matchAll(/```yaml\n(.*?)```/gs)].map((match) => match[1] ?? '');
  const found = blocks.find((block) => block.startsWith(`# ${title}\n`));
  if (found === undefined) throw new Error(`docs/${page} has no YAML block that starts with "# ${title}"`);
  return found;
}

export function alertRules(): { alert: string; expr: string }[] {
  const [file] = parseAllDocuments(readRepo('deploy/chart/monitoring/alerts.yaml'));
  const { groups } = file?.toJS() as { groups: { rules: { alert: string; expr: string }[] }[] };
  return groups.flatMap((group) => group.rules);
}

/** With Grafana's variables filled in. */
export function dashboardQueries(): string[] {
  const { panels } = JSON.parse(readRepo('deploy/chart/monitoring/dashboard.json')) as {
    panels: { targets?: { expr: string }[] }[];
  };
  return panels
    .flatMap((panel) => panel.targets ?? [])
    .map(({ expr }) => expr.replaceAll('$namespace', '.*').replaceAll('$__rate_interval', '1m'));
}
