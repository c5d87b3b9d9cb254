// A plan is stored on its waiter before the first eviction, and stays until the waiter and the replacements have nodes.
import { z } from 'zod';
import { condition } from '../../api/conditions.js';
import { PREFIX } from '../../api/keys.js';
import { RecordFormat, type RecordOf } from '../../api/records.js';
import { DEFRAGMENT } from '../../api/timing.js';
import type { Assignment, Cluster } from '../../cache/cluster.js';
import { podData, podIndex } from '../../cache/extensions.js';
import { groupBy } from '../../cache/indexes.js';
import { isAlive, type Pod } from '../../cache/pod.js';
import type { Mark } from '../../framework/actions.js';
import { ownerOf, replicasOf } from './movable.js';

export const MAKING_ROOM = `${PREFIX}making-room`;

/**
 * On a pod that others are moved for: its node, and where each of them goes. The pod's owner can read it, so it has the
 * UIDs of other pods and not their names.
 */
export const roomRecord = new RecordFormat(
  'room',
  z.object({
    /** The node that is cleared. */
    node: z.string(),
    /** When the plan is given up, in milliseconds since 1970. */
    until: z.number(),
    moves: z.array(
      z.object({
        pod: z.string(),
        owner: z.string(),
        to: z.string(),
        /** The move is done when the owner has this many pods on that node. */
        there: z.number(),
        /** All the owner's moves are done when this many of its pods have a node again, wherever that is. */
        placed: z.number(),
      }),
    ),
  }),
);

export type Room = RecordOf<typeof roomRecord>;
export type Move = Room['moves'][number];

/** It keeps others from room, so it counts only beside a condition, which users cannot write. */
export const roomOf = podData('room', ({ keys, raw }) => {
  const record = keys.record(roomRecord);
  const isVouchedFor = raw.status?.conditions?.some(({ type, status }) => type === MAKING_ROOM && status === 'True');
  return isVouchedFor ? record : undefined;
});

const carriers = podIndex((pod) => (roomOf(pod) && isAlive(pod) ? '' : undefined));

/** A plan under way, and how far it has come. */
export interface Progress {
  readonly waiter: Pod;
  readonly room: Room;
  /** Whether the waiter still lacks a node. */
  readonly waits: boolean;
  /** The pods that are still to be evicted. */
  readonly staying: readonly Pod[];
  /** The moves whose replacements have no node yet. */
  readonly open: readonly Move[];
}

const NONE: readonly Progress[] = [];
const known = new WeakMap<Cluster, { readonly revision: number; readonly plans: readonly Progress[] }>();

export function plansOf(cluster: Cluster): readonly Progress[] {
  const waiters = carriers(cluster).get('');
  if (waiters.size === 0) return NONE;
  let last = known.get(cluster);
  if (last?.revision !== cluster.revision) {
    const plans = [...waiters].flatMap((waiter) => progressOf(waiter, cluster) ?? []);
    known.set(cluster, (last = { revision: cluster.revision, plans }));
  }
  return last.plans;
}

/** Replacements are counted and not named, since nothing ties one to the pod that it replaces. */
function progressOf(waiter: Pod, cluster: Cluster): Progress | undefined {
  const room = roomOf(waiter);
  if (!room) return undefined;
  const staying = room.moves.flatMap(({ pod }) => cluster.pods.get(pod) ?? []).filter(isAlive);
  const open = [...groupBy(room.moves, ({ owner }) => owner)].flatMap(([owner, moves]) => {
    const nodes = nodesOf(owner, cluster, [waiter, ...staying]);
    const missing = Math.max(0, moves[0].placed - nodes.length);
    return moves.filter(({ to, there }) => nodes.filter((node) => node === to).length < there).slice(0, missing);
  });
  return { waiter, room, waits: waiter.nodeName === undefined, staying, open };
}

/** The node of each of the controller's pods that has one. */
function nodesOf(owner: string, cluster: Cluster, except: readonly Pod[]): string[] {
  return [...replicasOf(cluster).get(owner)].flatMap((pod) =>
    except.includes(pod) ? [] : (cluster.nodeOf(pod.uid) ?? []),
  );
}

export function deadlineFor(pods: readonly Pod[], now: number): number {
  return now + 1000 * Math.max(...pods.map(({ stopSeconds }) => stopSeconds)) + DEFRAGMENT.patienceMs;
}

export function roomFor(node: string, assignments: readonly Assignment[], cluster: Cluster, now: number): Room {
  const moves = [...groupBy(assignments, ({ pod }) => ownerOf(pod))].flatMap(([owner, own]) => {
    const nodes = nodesOf(owner, cluster, []);
    const placed = nodes.length;
    return own.map(({ pod, node: to }) => {
      nodes.push(to);
      return { pod: pod.uid, owner, to, there: nodes.filter((each) => each === to).length, placed };
    });
  });
  const pods = assignments.map(({ pod }) => pod);
  return { node, until: deadlineFor(pods, now), moves };
}

export function writeRoom(waiter: Pod, room: Room, now: number): Mark {
  const conditions = [condition(MAKING_ROOM, true, 'Moving', `Pods are moved off node ${room.node} for this pod`, now)];
  return { kind: 'mark', target: waiter, annotations: roomRecord.write(room), conditions };
}

export function eraseRoom(waiter: Pod, reason: 'Placed' | 'GivenUp', now: number): Mark {
  const conditions = [condition(MAKING_ROOM, false, reason, '', now)];
  return { kind: 'mark', target: waiter, annotations: roomRecord.erase(), conditions };
}
