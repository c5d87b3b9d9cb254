// `gpu.order: fair`. Nothing is set aside for anyone, so a slot that its namespace does not want goes to another.
import { groupBy, SortedList } from '../../../cache/indexes.js';
import { byAge, type Pod } from '../../../cache/pod.js';
import type { View } from '../../../framework/plugin.js';
import { gpuConfig } from '../config.js';
import { termsOf } from './terms.js';
import { turnOf, type Turn } from './turns.js';

export function isFair({ config }: View): boolean {
  return gpuConfig(config).order === 'fair';
}

/** The slots that the namespace holds for each unit of its weight, if it had so many more. */
export function shareOf(namespace: string, view: View, more = 0): number {
  return (view.slotsHeldBy(namespace) + more) / termsOf(namespace, view.cluster).weight;
}

/** A namespace's waiting pods of one priority, the first last. */
interface Line {
  readonly head: Pod;
  readonly rest: Pod[];
  readonly share: number;
  readonly turn: Turn;
}

function lastFirst(a: Line, b: Line): number {
  return b.head.priority - a.head.priority === 0
    ? b.share - a.share || b.turn.due - a.turn.due || b.turn.last - a.turn.last || byAge(b.head, a.head)
    : a.head.priority - b.head.priority;
}

export function* fairly(pods: Iterable<Pod>, view: View, projected: boolean): Iterable<Pod> {
  /** The slots that each namespace is taken to have got, in a projection. */
  const given = new Map<string, number>();
  const lines = new SortedList<Line>(lastFirst, () => true);
  const share = ({ namespace }: Pod): number => shareOf(namespace, view, given.get(namespace));
  const enqueue = (rest: Pod[]): void => {
    const head = rest.pop();
    if (head) lines.add({ head, rest, share: share(head), turn: turnOf(head.namespace, view) });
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
