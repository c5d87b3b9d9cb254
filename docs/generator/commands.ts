import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Page } from './markdown.js';

/** The program parses its arguments as soon as it is loaded, so it runs in a process of its own. */
async function helpOf(...command: string[]): Promise<string> {
  const args = ['--import', 'tsx', 'src/cli/main.ts', ...command, '--help'];
  return (await promisify(execFile)(process.execPath, args)).stdout;
}

export async function commandsPage(): Promise<Page> {
  const fenced = (help: string): string => `\`\`\`text\n${help}\`\`\``;
  const overview = await helpOf();
  const names = overview.match(/(?<=^ {2})[a-z-]+(?= \[options\])/gm) ?? [];
  const sections = await Promise.all(names.map(async (name) => [`## berth ${name}`, fenced(await helpOf(name))]));
  return { title: 'Commands', source: "each command's `--help`", blocks: [fenced(overview), ...sections.flat()] };
}
