// Which waiting pods have the planner's "no", and which have none yet. Pods that asked the same share one answer, so
// a look at the answers shows whether a deep queue has anything to be planned.
import type { Answer } from '../queue/searches.js';

export class Answers<Asker extends { answer?: Answer | undefined }> {
  readonly unanswered = new Set<Asker>();
  private readonly askers = new Map<Answer, number>();

  /** Each answer that a pod has, once. */
  all(): Iterable<Answer> {
    return this.askers.keys();
  }

  set(asker: Asker, answer: Answer | undefined): void {
    this.remove(asker);
    asker.answer = answer;
    if (answer) this.askers.set(answer, (this.askers.get(answer) ?? 0) + 1);
    else this.unanswered.add(asker);
  }

  remove(asker: Asker): void {
    const { answer } = asker;
    asker.answer = undefined;
    this.unanswered.delete(asker);
    if (!answer) return;
    const left = (this.askers.get(answer) ?? 1) - 1;
    if (left > 0) this.askers.set(answer, left);
    else this.askers.delete(answer);
  }
}
