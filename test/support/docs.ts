import { readdirSync, readFileSync } from 'node:fs';

const manual = readdirSync('docs', { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.md'));

export const PAGES = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...manual.map((page) => `docs/${page}`)];

/** The YAML that comes before the page's first section and any other code. */
export function openingManifest(page: string): string | undefined {
  return /^(?:(?!```|\n## ).)*```yaml\n(.*?)```/s.exec(readFileSync(page, 'utf8'))?.[1];
}
