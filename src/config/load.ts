import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import type { z } from 'zod';
import { messageOf, UserError } from '../api/errors.js';
import { configSchema, type Config, type Configurable } from './schema.js';

export function loadConfig(file: string | undefined, plugins: readonly Configurable[]): Config {
  if (file === undefined) return configSchema(plugins).parse({});
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    throw new UserError(`cannot read the config file ${file}: ${messageOf(error)}`);
  }
  return parseConfig(decode(bytes), file, plugins);
}

/** Windows PowerShell writes UTF-16. Each decoder drops its byte order mark. */
export function decode(bytes: Buffer): string {
  const mark = bytes.subarray(0, 2).toString('hex');
  return new TextDecoder(mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8').decode(bytes);
}

export function parseConfig(text: string, source: string, plugins: readonly Configurable[]): Config {
  const result = configSchema(plugins).safeParse(parseYaml(text, source), { reportInput: true });
  if (result.success) return result.data;
  throw new UserError(result.error.issues.flatMap((issue) => describe(issue, source)).join('\n'));
}

function parseYaml(text: string, source: string): unknown {
  try {
    const values = parseAllDocuments(text.replace(/\r(?!\n)/g, '\n'), { merge: true }).map((document): unknown => {
      if (document.errors[0]) throw document.errors[0];
      return document.toJS() as unknown;
    });
    const filled = values.filter((value) => value !== null);
    if (filled.length > 1) throw new Error('expected one document, but --- starts a second');
    return filled[0];
  } catch (error) {
    throw new UserError(`${source}: not valid YAML or JSON: ${messageOf(error).trim()}`);
  }
}

function describe(issue: z.core.$ZodIssue, source: string): string[] {
  const path = issue.path.map(String);
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => `${source}: ${[...path, key].join('.')}: ${issue.message}`);
  }
  const found = issue.input === undefined ? '' : `, found ${JSON.stringify(issue.input).slice(0, 80)}`;
  return [`${source}: ${path.join('.') || 'top level'}: ${issue.message}${found}`];
}
