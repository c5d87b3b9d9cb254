import { messageOf, UserError } from './errors.js';
import { Refusal } from './hooks.js';

/** A failure that comes from outside, such as a bad request or a server that is down, and so is no bug in Berth. */
export class ExpectedError extends Error {}

/** The log fields for an error: its message and, if it is unexpected, `err`, which pino writes with the stack. */
export function errorFields(error: unknown): { error: string; err?: unknown } {
  const expected = error instanceof ExpectedError || error instanceof Refusal || error instanceof UserError;
  return expected ? { error: messageOf(error) } : { error: messageOf(error), err: error };
}
