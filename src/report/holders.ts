// The GPU jobs that hold a slot, for `berth status`.
import { age, some, timestamp } from '../api/text.js';
import { byAge, compareText, workloadNameOf } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { section, type Named, type Scope, type Section } from '../framework/report.js';
import { RunTimes } from '../queue/run-times.js';
import { startText } from './places.js';

interface HolderStatus extends Named {
  readonly workload: string;
  readonly node: string;
  readonly gpus: number;
  /** Null until it is bound. */
  readonly since: string | null;
  /** By its deadline, its namespace's `max-runtime` or its workload's earlier pods. Null if nothing tells. */
  readonly expectedEnd: string | null;
}

export function holdersSection(view: View, scope: Scope): Section {
  const runTimes = new RunTimes(view);
  const holders = [...view.cluster.slotHolders.entries()]
    .flatMap(([, own]) => [...own])
    .sort(
      ({ pod: a }, { pod: b }) =>
        compareText(a.namespace, b.namespace) || (a.boundAt ?? view.now) - (b.boundAt ?? view.now) || byAge(a, b),
    )
    .map(({ pod, node }) => {
      const end = runTimes.endOf(pod, pod.startedAt ?? view.now);
      return {
        namespace: pod.namespace,
        name: pod.name,
        workload: workloadNameOf(pod),
        node,
        gpus: pod.gpus,
        since: pod.boundAt === undefined ? null : timestamp(pod.boundAt),
        expectedEnd: end === undefined ? null : timestamp(end),
      };
    });
  /** A workload ends with its last pod. */
  const lastEnd = (rows: readonly HolderStatus[]): string | undefined =>
    rows.some(({ expectedEnd }) => !expectedEnd)
      ? undefined
      : rows
          .map(({ expectedEnd }) => expectedEnd ?? '')
          .sort()
          .at(-1);
  return section<HolderStatus>(
    {
      field: 'holders',
      order: 15,
      title: 'GPU jobs',
      groupBy: ({ namespace, workload }) => `${namespace}/${workload}`,
      columns: {
        NAMESPACE: (row) => row.namespace,
        WORKLOAD: (row) => row.workload,
        PODS: (_, alike) => alike.length,
        GPUS: (_, alike) => alike.reduce((sum, { gpus }) => sum + gpus, 0),
        AGE: ({ since }) => since && age(view.now - Date.parse(since)),
        ENDS: (_, alike) => startText(lastEnd(alike), view.now),
        NODES: (_, alike) => some([...new Set(alike.map(({ node }) => node))]),
      },
    },
    holders,
    scope,
  );
}
