export interface Operation {
  readonly op: 'add';
  readonly path: string;
  readonly value: unknown;
}

/**
 * The JSON Patch from an object to a copy with additions. Parts that the copy shares are not looked into. Nothing
 * is ever removed, and a list only grows at its end, so a general diff's search is not needed.
 */
export function additions(before: unknown, after: unknown, path = ''): Operation[] {
  if (before === after) return [];
  if (!isContainer(before) || !isContainer(after)) return [{ op: 'add', path, value: after }];
  return Object.entries(after).flatMap(([key, value]) => {
    const old = Object.hasOwn(before, key) ? before[key] : undefined;
    return additions(old, value, `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`);
  });
}

function isContainer(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === 'object' && value !== null;
}
