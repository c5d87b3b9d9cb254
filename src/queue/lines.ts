// The waiting pods, kept in lines of pods that are alike. When the first of a line must wait, so must the rest. A pass
// over the queue therefore costs as much as there are lines, however many pods are in each.
import { Cluster } from '../cache/cluster.js';
import { SortedList } from '../cache/indexes.js';
import { byQueueOrder, hasOtherGate, isWaiting, mayQueue, type Pod } from '../cache/pod.js';
import { isUnique, signature } from '../planner/signature.js';

function lineKeyOf(pod: Pod): string {
  return isUnique(pod) ? '' : signature(pod);
}

/**
 * The lines of one namespace, each by priority and then age. Pods that are like no other are stored together
 * under the empty key, but are never skipped together.
 */
export class Lines {
  /** The first pod of each line. */
  readonly heads = new SortedList<Pod>(byQueueOrder);
  private readonly lines = new Map<string, SortedList<Pod>>();

  /** The next pod in this one's line that passes the test. */
  after(pod: Pod, test: (other: Pod) => boolean): Pod | undefined {
    return this.lines.get(lineKeyOf(pod))?.after(pod, test);
  }

  change(pod: Pod, how: 'add' | 'delete'): void {
    const key = lineKeyOf(pod);
    const line = this.lines.get(key) ?? new SortedList<Pod>(byQueueOrder);
    const [before] = line.items;
    line[how](pod);
    const [head] = line.items;
    if (head === before) return;
    if (before) this.heads.delete(before);
    if (head) this.heads.add(head);
    if (head) this.lines.set(key, line);
    else this.lines.delete(key);
  }
}

function createIndex(): { byNamespace: Map<string, Lines>; add(pod: Pod): void; delete(pod: Pod): void } {
  const byNamespace = new Map<string, Lines>();
  const changer = (how: 'add' | 'delete') => (pod: Pod) => {
    if (!pod.ours || !isWaiting(pod) || !mayQueue(pod) || hasOtherGate(pod)) return;
    const lines = byNamespace.get(pod.namespace) ?? new Lines();
    lines.change(pod, how);
    if (lines.heads.items.length > 0) byNamespace.set(pod.namespace, lines);
    else byNamespace.delete(pod.namespace);
  };
  return { byNamespace, add: changer('add'), delete: changer('delete') };
}

export function linesIn({ pods }: Cluster): ReadonlyMap<string, Lines> {
  return pods.index(createIndex).byNamespace;
}
