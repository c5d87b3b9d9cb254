import { readdirSync } from 'node:fs';

export const PAGES = ['README.md', 'CONTRIBUTING.md', ...readdirSync('docs').map((page) => `docs/${page}`)];
