import { readdirSync } from 'node:fs';

const manual = readdirSync('docs', { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.md'));

export const PAGES = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...manual.map((page) => `docs/${page}`)];
