// The types of config values.
import { z } from 'zod';
import { parseDuration } from '../api/duration.js';

const DAY = 86_400_000;
const DURATION = 'expected a duration such as 10s or 1m30s';

/** Comes out as milliseconds. */
export function duration(fallback: string, least = 0): z.ZodType<number> {
  return z
    .string({ error: DURATION })
    .transform((text, context) => {
      const ms = parseDuration(text.trim());
      if (ms !== undefined && ms >= least && ms <= 7 * DAY) return ms;
      context.addIssue(ms === undefined ? DURATION : `expected a duration from ${least / 1000}s to 168h`);
      return z.NEVER;
    })
    .prefault(fallback);
}

export function count(fallback: number): z.ZodType<number> {
  return z.int({ error: 'expected a whole number of 1 or more' }).min(1).default(fallback);
}

export function flag(fallback: boolean): z.ZodType<boolean> {
  return z.boolean({ error: 'expected true or false' }).default(fallback);
}

/** YAML reads a heading with nothing under it as null. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const known = `expected one of: ${Object.keys(shape).join(', ')}`;
  const error = (issue: { code?: string }): string =>
    issue.code === 'unrecognized_keys' ? `unknown key; ${known}` : 'expected a map of keys and values';
  return z.preprocess((value) => value ?? {}, z.strictObject(shape, { error }));
}
