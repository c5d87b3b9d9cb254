export type Operation =
  | { readonly op: 'add' | 'replace'; readonly path: string; readonly value: unknown }
  | { readonly op: 'remove'; readonly path: string };

/**
 * The JSON Patch from an object to a changed copy. Parts that the copy shares are not looked into. A list that has
 * become shorter is replaced whole, so a general diff's search is not needed.
 */
export function patchBetween(before: unknown, after: unknown, path = ''): Operation[] {
  if (before === after) return [];
  if (before === undefined) return [{ op: 'add', path, value: after }];
  if (after === undefined) return [{ op: 'remove', path }];
  const isShorter = Array.isArray(before) && Array.isArray(after) && after.length < before.length;
  if (!isContainer(before) || !isContainer(after) || isShorter) return [{ op: 'replace', path, value: after }];
  const [old, next] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...old.keys(), ...next.keys()])].flatMap((key) =>
    patchBetween(old.get(key), next.get(key), `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`),
  );
}

function isContainer(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === 'object' && value !== null;
}
