import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { parseManifests, type KubeObject } from '../../src/sandbox/client.js';
import { helm, ROOT } from './tools.js';

export const repoPath = (file: string): string => join(ROOT, file);
export const readRepo = (file: string): string => readFileSync(repoPath(file), 'utf8');

export const HELM = await helm();
export const CHART = repoPath('deploy/chart');
export const IMAGE = ['--set', 'image.repository=example.com/berth'];

export function render(values: object = {}, kubeVersion = '1.34.3'): KubeObject[] {
  const args = ['template', 'berth', CHART, '-n', 'berth-system', '--kube-version', kubeVersion, ...IMAGE, '-f', '-'];
  return parseManifests(execFileSync(HELM, args, { input: JSON.stringify(values), encoding: 'utf8', stdio: 'pipe' }));
}

export function find<Body>(objects: KubeObject[], kind: string, name = 'berth'): KubeObject & Body {
  const found = objects.find((object) => object.kind === kind && object.metadata.name === name);
  if (!found) throw new Error(`there is no ${kind} ${name}`);
  return found as KubeObject & Body;
}

/** The YAML block of a docs page whose first line is the comment `# title`. */
export function docsBlock(page: string, title: string): string {
  const blocks = [...readRepo(`docs/${page}`).matchAll(/```yaml\n(.*?)```/gs)].map((match) => match[1] ?? '');
  const found = blocks.find((block) => block.startsWith(`# ${title}\n`));
  if (found === undefined) throw new Error(`docs/${page} has no YAML block that starts with "# ${title}"`);
  return found;
}

export function alertRules(): { alert: string; expr: string }[] {
  const { groups } = parse(readRepo('deploy/chart/monitoring/alerts.yaml')) as {
    groups: { rules: { alert: string; expr: string }[] }[];
  };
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
