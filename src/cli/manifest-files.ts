// The files that `-f` stands for, as with kubectl.
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, UserError } from '../api/errors.js';
import { printable } from '../api/text.js';
import { parseFile, type Parsed } from '../check/documents.js';
import { decode } from '../config/load.js';

/** Of all files together. Parsed YAML takes about a hundred times its size in memory. */
const LIMIT_MIB = 16;

export async function readManifestFiles(paths: readonly string[], recursive: boolean): Promise<Parsed[]> {
  const texts = new Map<string, string>();
  let size = 0;
  for (const path of paths) {
    if (/^https?:\/\//.test(path))
      throw new UserError(`cannot read the URL ${printable(path)}; download it, and pipe it to -f -`);
    try {
      for (const file of path === '-' ? [path] : await filesAt(path, recursive)) {
        const chunks: Buffer[] = [];
        for await (const chunk of (file === '-' ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
          if ((size += chunk.length) > LIMIT_MIB * 2 ** 20)
            throw new Error(`the manifests are larger than the limit of ${LIMIT_MIB} MiB; check fewer at a time`);
          chunks.push(chunk);
        }
        texts.set(file === '-' ? 'stdin' : file, decode(Buffer.concat(chunks)));
      }
    } catch (error) {
      throw new UserError(printable(`cannot read ${path}: ${messageOf(error)}`));
    }
  }
  const files = [...texts].map(([file, text]) => parseFile(file, text));
  // An empty pipe mostly means that the command before it failed.
  if (files.every(({ entries, mistakes }) => entries.length + mistakes.length === 0))
    throw new UserError(printable(`there is no object in ${paths.join(', ')}`));
  return files;
}

async function filesAt(path: string, recursive: boolean): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  const found = await readdir(path, { recursive, withFileTypes: true });
  const files = found.filter((entry) => !entry.isDirectory() && /\.(ya?ml|json)$/.test(entry.name));
  if (files.length === 0)
    throw new Error(`it has no .yaml, .yml or .json file${recursive ? '' : '; -R reads the folders in it'}`);
  return files.map(({ parentPath, name }) => join(parentPath, name)).sort();
}
