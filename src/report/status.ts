// What `berth status` shows. docs/reference/json.md lists its JSON.
import { age, count, printable, timestamp } from '../api/text.js';
import { hasOtherGate, isQueueGated, workloadNameOf, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { section, type Named, type Scope, type Section } from '../framework/report.js';
import { whyWaiting } from '../queue/decision.js';
import { isExpedited } from '../queue/terms.js';
import { holdersSection } from './holders.js';
import { lastAnswerTo } from './last-answer.js';
import { queueOf, startText, type QueuePlace } from './places.js';
import { canJudge, findingsOf } from './sight.js';

export interface Status {
  readonly sections: readonly Section[];
  readonly notes: readonly string[];
}

interface QueueStatus extends Named, QueuePlace {
  readonly workload: string;
  /** Of its whole pod group. */
  readonly gpus: number;
  /** The other pods of its pod group. */
  readonly with: readonly string[];
  readonly priority: number;
  /** Whether its namespace's `expedite` names it. */
  readonly expedited: boolean;

  /** When its oldest pod was created. */

  readonly since: string;
  readonly gated: boolean;
  /** What it waits for. */
  readonly message: string | null;
}

interface ViolationStatus {
  readonly namespace: string;
  readonly pod: string;
  /** `node-affinity`, `pod-affinity`, `pod-anti-affinity`, `group-split`, `group-move` or `gang-incomplete`. */
  readonly reason: string;
  readonly message: string;
}

export function statusOf(view: View, scope: Scope): Status {
  const ofPlugins = view.plugins.flatMap(({ report }) => report?.status?.(view, scope) ?? []);
  const sections = [
    holdersSection(view, scope),
    queueSection(view, scope),
    violationsSection(view, scope),
    ...ofPlugins,
  ].sort((a, b) => a.order - b.order);
  return { sections, notes: sections.flatMap(({ notes }) => notes) };
}

/**
 * An object with one list for each section, and `notes`, a list of sentences. With `--watch`, each report is one line.
 */
export function statusJson({ sections, notes }: Status): object {
  return { ...Object.fromEntries(sections.map(({ field, rows }) => [field, rows])), notes };
}

export function statusText({ sections, notes }: Status): string {
  const tables = sections.map((each) => each.lines());
  const isEmpty = tables.every(({ length }) => length === 0);
  return paragraphs([...(isEmpty ? [['Nothing runs or waits under a rule of Berth.']] : tables), noteLines(notes)]);
}

export function noteLines(notes: readonly string[]): string[] {
  return notes.map((note) => `Note: ${printable(note)}`);
}

export function paragraphs(blocks: readonly (readonly string[])[]): string {
  return blocks.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n');
}

/** Positions are those in the whole cluster's queue, whatever the namespace. */
function queueSection(view: View, scope: Scope): Section {
  const { gaps, namespace } = scope;
  const entry = (
    pod: Pod,
    members: readonly Pod[],
    message: string | null,
    place: QueuePlace = { position: null },
  ): QueueStatus => ({
    ...place,
    namespace: pod.namespace,
    name: pod.name,
    workload: workloadNameOf(pod),
    gpus: members.reduce((sum, { gpus }) => sum + gpus, 0) || pod.gpus,
    with: members.filter((member) => member !== pod).map(({ name }) => name),
    priority: pod.priority,
    expedited: [pod, ...members].some((each) => isExpedited(each, view.cluster)),
    since: timestamp(members.reduce((oldest, { created }) => Math.min(oldest, created), pod.created)),
    gated: pod.gates.length > 0 || members.some(isQueueGated),
    message,
  });
  const queued = queueOf(view, gaps).map(({ entry: { lead, unplaced }, place }) => {
    const message = canJudge(lead, view, gaps) ? whyWaiting(lead, view) : lastAnswerTo(lead.conditions);
    return entry(lead, unplaced, message ?? null, place);
  });
  // These have no place until their owner lifts the gate, but whoever looks for them looks here.
  const outside = view.cluster.waitingForSlot.items.filter(hasOtherGate);
  const rows = [...queued, ...outside.map((pod) => entry(pod, [], `has the scheduling gate ${pod.gates.join(', ')}`))];
  const elsewhere = rows.filter((row) => row.namespace !== (namespace ?? row.namespace)).length;
  return section<QueueStatus>(
    {
      field: 'queue',
      order: 20,
      title: 'GPU queue',
      groupBy: ({ namespace, workload, position, expedited }) =>
        `${namespace}/${workload} ${position === null} ${expedited}`,
      columns: {
        POSITION: (row) => row.position,
        NAMESPACE: (row) => row.namespace,
        WORKLOAD: (row) => row.workload,
        PODS: (_, alike) => alike.reduce((sum, row) => sum + 1 + row.with.length, 0),
        GPUS: (_, alike) => alike.reduce((sum, { gpus }) => sum + gpus, 0),
        PRIORITY: (row) => (row.expedited ? `${row.priority}, expedited` : row.priority),
        WAITED: (row) => age(view.now - Date.parse(row.since)),
        STARTS: (row) => startText(row.estimatedStart, view.now),
        GATED: (row) => (row.gated ? 'yes' : 'no'),
        MESSAGE: (row) => row.message,
      },
    },
    rows,
    scope,
    elsewhere > 0 ? [`The queue also has ${count(elsewhere, 'job')} of other namespaces; -A shows them.`] : [],
  );
}

function violationsSection(view: View, scope: Scope): Section {
  return section<ViolationStatus>(
    {
      field: 'violations',
      order: 50,
      title: 'Violations',
      columns: {
        NAMESPACE: (row) => row.namespace,
        POD: (row) => row.pod,
        REASON: (row) => row.reason,
        MESSAGE: (row) => row.message,
      },
    },
    findingsOf('violations', view, scope.gaps).map(({ pod, reason, message }) => ({
      namespace: pod.namespace,
      pod: pod.name,
      reason,
      message,
    })),
    scope,
  );
}
