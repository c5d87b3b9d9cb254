// `gpu.order: fair`. Nothing is set aside for anyone, so a slot that its namespace does not want goes to another.
import { groupBy, SortedList } from '../../cache/indexes.js';
import { byAge, type Pod } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import { shareOf } from '../../queue/terms.js';
import { byTurn, turnsIn } from './turns.js';

/** A namespace's waiting pods of one priority, the first last. */
interface Line {
  readonly head: Pod;
  readonly rest: Pod[];
  readonly share: number;
}

export function* fairly(pods: Iterable<Pod>, view: View, projected: boolean): Iterable<Pod> {
  /** The slots that each namespace is taken to have got, in a projection. */
  const given = new Map<string, number>();
  const compare = byTurn(turnsIn(view));
  const lastFirst = (a: Line, b: Line): number =>
    a.head.priority - b.head.priority ||
    b.share - a.share ||
    compare(b.head.namespace, a.head.namespace) ||
    byAge(b.head, a.head);
  const lines = new SortedList<Line>(lastFirst, () => true);
  const share = ({ namespace }: Pod): number => shareOf(namespace, view, given.get(namespace));
  const enqueue = (rest: Pod[]): void => {
    const head = rest.pop();
    if (head) lines.add({ head, rest, share: share(head) });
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
