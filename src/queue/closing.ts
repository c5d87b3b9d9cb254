// `closes-at`: the time from which a node takes no GPU job. The maintenance plugin keeps jobs off it.
import { z } from 'zod';
import { PREFIX } from '../api/keys.js';
import { BACKFILL_MARGIN_MS } from '../api/timing.js';
import { nodeData, nodeIndex } from '../cache/extensions.js';
import type { Node } from '../cache/node.js';
import { endsBy, type Pod } from '../cache/pod.js';

export const CLOSES_AT = 'closes-at';
const KEY = PREFIX + CLOSES_AT;
const RFC_3339 = z.iso.datetime({ offset: true });

export const closesAt = nodeData(CLOSES_AT, ({ raw, problems }) => {
  const text = raw.metadata.annotations?.[KEY];
  if (text === undefined) return undefined;
  const time = text.trim().toUpperCase().replace(' ', 'T');
  if (RFC_3339.safeParse(time).success) return Date.parse(time);
  problems.push(
    `the annotation ${KEY} is ${JSON.stringify(text.slice(0, 64))}; set it to a time with a zone, such as 2030-01-31T08:00:00Z`,
  );
  return undefined;
});

export const closingNodes = nodeIndex((node) => (closesAt(node) === undefined ? undefined : ''));

export function isClosed(node: Node, now: number): boolean {
  return (closesAt(node) ?? Infinity) <= now;
}

/** Whether a job that starts on the node at that time is sure to have left when the node closes. */
export function leavesInTime(job: Pod, node: Node, start: number): boolean {
  return (endsBy(job, start) ?? Infinity) + BACKFILL_MARGIN_MS <= (closesAt(node) ?? Infinity);
}
