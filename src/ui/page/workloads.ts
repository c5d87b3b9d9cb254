import type { Holder } from '../protocol.js';

/** The pods of one workload that hold GPUs. It is named after the first of them. */
export interface Workload extends Omit<Holder, 'node'> {
  readonly pods: readonly string[];
  readonly nodes: readonly string[];
}

/** The holders come oldest first, and a workload ends with its last pod. */
export function workloadsOf(holders: readonly Holder[]): Workload[] {
  const byWorkload = new Map<string, [Holder, ...Holder[]]>();
  for (const holder of holders) {
    const key = `${holder.namespace}/${holder.workload}`;
    if (!byWorkload.get(key)?.push(holder)) byWorkload.set(key, [holder]);
  }
  return [...byWorkload.values()].map((own) => {
    const ends = own.map(({ expectedEnd }) => expectedEnd);
    return {
      ...own[0],
      gpus: own.reduce((sum, { gpus }) => sum + gpus, 0),
      expectedEnd: ends.includes(null) ? null : (ends.sort().at(-1) ?? null),
      pods: own.map(({ name }) => name),
      nodes: [...new Set(own.map(({ node }) => node))],
    };
  });
}
