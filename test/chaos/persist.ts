import { hasCode } from '../../src/kube/api.js';
import { waitFor } from '../../src/sandbox/wait.js';

/** Repeats a write through a restart of the API server. The codes in `done` mean that an earlier try got through. */
export async function persist(what: string, write: () => Promise<unknown>, ...done: number[]): Promise<void> {
  await waitFor(what, async () => {
    await write().catch((error: unknown) => {
      if (!hasCode(error, ...done)) throw error;
    });
    return true;
  });
}
