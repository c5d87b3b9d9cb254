/**
 * A pure computation that can take long. It yields wherever it may be paused, so that its caller can run it in slices
 * and leave the event loop free in between.
 */
export type Work<T> = Generator<undefined, T, void>;

/** Runs it to its end without a pause. */
export function finish<T>(work: Work<T>): T {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

export function first<T>(items: Iterable<T>): T | undefined {
  for (const item of items) return item;
  return undefined;
}
