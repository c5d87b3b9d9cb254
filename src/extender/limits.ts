// How large a request may be. Bytes alone bound nothing: `{},` is 3 bytes of JSON and over 60 of heap.
import { ExpectedError } from '../api/failures.js';

/** A full Node with its list of images is about 15 kB and 500 values. */
export const BODY_LIMIT_MIB = 64;
export const MAX_VALUES = 3_000_000;
/** JSON values outside whole nodes and victims, which are all on the heap at once. */
export const MAX_OTHER_VALUES = 300_000;
/** A bind is four names, and its request may stay open for minutes. */
export const BIND_LIMIT_KIB = 16;
/** The entries of any one list or map, and so the nodes of a call. Kubernetes supports 5,000 nodes. */
export const MAX_ENTRIES = 50_000;
export const MAX_DEPTH = 100;
/** The JSON values of one pod or node. */
export const MAX_OBJECT_VALUES = 100_000;

export class BadRequest extends ExpectedError {
  constructor(
    message: string,
    readonly status = 400,
  ) {
    super(message);
  }
}

export function tooLarge(what: string, limit: number, unit: string): BadRequest {
  return new BadRequest(`${what} is larger than the limit of ${limit.toLocaleString('en-US')} ${unit}`, 413);
}

/** Throws if a parsed pod or node is too large or too deep. */
export function checkObject(what: string, object: unknown): void {
  let values = 0;
  const count = (value: unknown, depth: number): void => {
    if (++values > MAX_OBJECT_VALUES) throw tooLarge(what, MAX_OBJECT_VALUES, 'JSON values');
    if (typeof value !== 'object' || value === null) return;
    if (depth > MAX_DEPTH) throw tooLarge(what, MAX_DEPTH, 'levels of nesting');
    if (Array.isArray(value)) for (const item of value) count(item, depth + 1);
    else for (const key in value) count((value as Record<string, unknown>)[key], depth + 1);
  };
  count(object, 1);
}
