import { createHash } from 'node:crypto';

export function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 10);
}

/**
 * A name that reads like `base`, is distinct for each `identity`, and is valid as an object's name, a host name and
 * a label value.
 */
export function derivedName(base: string, suffix: string, identity: string): string {
  const tail = `-${suffix}-${digestOf(identity)}`;
  return (
    base
      .replaceAll('.', '-')
      .slice(0, 63 - tail.length)
      .replace(/-+$/, '') + tail
  );
}
