// Shell completion. The library reads commands and flags from the program; this adds files, and names in the cluster.
import tab from '@bomb.sh/tab/commander';
import { Command } from 'commander';
import type { Manifest } from '../api/manifest.js';
import { pathOf, type Kind } from '../api/refs.js';
import type { AskOptions } from './asking.js';
import { kindNamed, TARGETS } from './targets.js';

/** The answer that leaves it to the shell, which then offers files. */
const FILES = ':0\n';

export function addCompletion(program: Command): void {
  const completion = tab(program, { completionCommandName: 'completion' });
  program.hook('preAction', async (_program, command) => {
    if (command.name() !== 'complete') return;
    const [name = '', ...words] = command.args;
    const word = words.pop() ?? '';
    const options = program.commands.find((each) => each.name() === name)?.options ?? [];
    const flag = options.find(
      ({ required, short, long }) => required && words.length > 0 && [short, long].includes(words.at(-1)),
    );
    if (flag && /<(file|path)>/.test(flag.flags)) await leave(FILES);
    const wanted = flag ? flag.long === '--namespace' : name === 'explain' && !word.startsWith('-');
    if (!wanted) return;
    const given = new Command().allowExcessArguments().allowUnknownOption();
    for (const option of options) given.addOption(option);
    given.parseOptions(flag ? words.slice(0, -1) : words);
    // A prompt is no place for an error.
    const names = await namesFor(flag ? undefined : word, given.opts()).catch(() => []);
    const offer = (complete: (value: string, description: string) => void): void => {
      for (const each of names) complete(each, '');
    };
    const asked = completion.commands.get(name);
    const slot = flag ? asked?.options.get('namespace') : [...(asked?.arguments.values() ?? [])][0];
    if (slot) slot.handler = offer;
  });
}

function leave(answer: string): Promise<never> {
  return new Promise(() => process.stdout.write(answer, () => process.exit()));
}

/** What `explain` takes that may start with `target`, or without one the namespaces. */
async function namesFor(target: string | undefined, options: AskOptions): Promise<string[]> {
  const { ask } = await import('./asking.js');
  const [prefix = '', rest] = target?.split('/') ?? [];
  const every = Object.keys(TARGETS).map((kind) => [kind, kind === 'Pod' ? '' : `${kind.toLowerCase()}/`]);
  const lists =
    target === undefined ? [['Namespace', '']] : rest === undefined ? every : [[kindNamed(prefix), `${prefix}/`]];
  const names: string[] = [];
  await ask({ ...options, config: undefined }, [], async ({ api, namespace }) => {
    const read = async ([kind, before = '']: (string | undefined)[]): Promise<void> => {
      if (kind === undefined) return;
      const path = pathOf({ kind: kind as Kind, namespace: target === undefined ? undefined : namespace });
      await api.listPages(path, {}, (items) =>
        names.push(...(items as Manifest[]).map(({ metadata }) => before + (metadata.name ?? ''))),
      );
    };
    await Promise.allSettled(lists.map(read));
  });
  return names.sort();
}
