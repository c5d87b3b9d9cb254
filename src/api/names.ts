import { createHash } from 'node:crypto';

/**
 * A name that reads like `base`, is distinct for each `identity`, and is valid as an object's name, a host name and
 * a label value.
 */
export function derivedName(base: string, suffix: string, identity: string): string {
  const tail = `-${suffix}-${createHash('sha256').update(identity).digest('hex').slice(0, 10)}`;
  return (
    base
      .replaceAll('.', '-')
      .slice(0, 63 - tail.length)
      .replace(/-+$/, '') + tail
  );
}
