/** A fault in what the user gave us. The CLI prints its message alone, without a stack trace. */
export class UserError extends Error {}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === '') return error.errors.map(messageOf).join('; ');
  // Not `instanceof Error`: errors of Node's own modules may come from another realm.
  return typeof error === 'object' && error !== null && 'message' in error ? String(error.message) : String(error);
}
