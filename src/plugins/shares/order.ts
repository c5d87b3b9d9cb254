// `gpu.order: fair`. Nothing is set aside for anyone, so a slot that its namespace does not want goes to another.
import { groupBy, SortedList } from '../../cache/indexes.js';
import { byAge, type Pod } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import { shareOf } from '../../queue/terms.js';
import { turnsIn } from './turns.js';

/** A namespace's waiting pods of one priority, the first last. */
interface Line {
  readonly head: Pod;
  readonly rest: Pod[];
  readonly share: number;
  readonly turn: number;
}

function lastFirst(a: Line, b: Line): number {
  return b.head.priority - a.head.priority === 0
    ? b.share - a.share || b.turn - a.turn || byAge(b.head, a.head)
    : a.head.priority - b.head.priority;
}

export function* fairly(pods: Iterable<Pod>, view: View, projected: boolean): Iterable<Pod> {
  /** The slots that each namespace is taken to have got, in a projection. */
  const given = new Map<string, number>();
  const turns = turnsIn(view);
  const lines = new SortedList<Line>(lastFirst, () => true);
  const share = ({ namespace }: Pod): number => shareOf(namespace, view, given.get(namespace));
  const enqueue = (rest: Pod[]): void => {
    const head = rest.pop();
    if (head) lines.add({ head, rest, share: share(head), turn: turns.get(head.namespace) ?? 0 });
  };
  for (const own of groupBy(pods, ({ namespace }) => namespace).values()) enqueue(own.reverse());
  for (let line = lines.items.at(-1); line; line = lines.items.at(-1)) {
    const { head, rest } = line;
    lines.delete(line);
    yield head;
    if (projected && head.takesSlot && view.nodeOf(head) === undefined)
      given.set(head.namespace, (given.get(head.namespace) ?? 0) + 1);
    enqueue(rest);
  }
}
