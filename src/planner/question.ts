// What the planner is asked: where would these pods go, in this view?
import { digestOf } from '../api/names.js';
import { idOf } from '../cache/indexes.js';
import type { Needs } from '../cache/needs.js';
import type { Pod } from '../cache/pod.js';
import { missingClaim } from '../fit/volumes.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { preFilter, type Filters } from './filter.js';
import type { Blocker } from './pod-group.js';
import { footprintOf } from './signature.js';

export interface Member {
  readonly pod: Pod;
  readonly filters: Filters;
  /** Pods of one shape fit the same nodes, apart from what other pods' affinities say of their labels. */
  readonly shape: string;
}

export interface Question {
  readonly kind: 'question';
  readonly members: readonly Member[];
  readonly view: View;
}

export interface AskOptions {
  /** The name of a plugin to leave out. */
  readonly except?: string;
  /** A pod that kube-scheduler has found nodes for, so that its claims are in order whatever the cache shows. */
  readonly offered?: Pod;
}

/** Runs PreFilter for each pod. None may have a node in the view. A pod that no room would help blocks them all. */
export function* ask(
  pods: readonly Pod[],
  view: View,
  { except, offered }: AskOptions = {},
): Work<Question | Extract<Blocker, { kind: 'member' }>> {
  const members: Member[] = [];
  for (const pod of pods) {
    const filters = preFilter(pod, view, except);
    if (filters.kind === 'wait') return { kind: 'member', pod, reason: filters.reason };
    const claim = pod === offered ? undefined : missingClaim(pod, view.cluster);
    if (claim !== undefined) return { kind: 'member', pod, reason: claim };
    members.push({ pod, filters, shape: shapeOf(pod, filters, view) });
    yield;
  }
  return { kind: 'question', members, view };
}

function shapeOf(pod: Pod, filters: Filters, view: View): string {
  const rejected = view.rejectedByScheduler(pod);
  return `${footprintOf(pod)} ${rejected ? idOf(rejected) : ''}${keyOfFilters(pod, filters)}`;
}

const withoutRequests = new WeakMap<Needs, string>();

/** The same for members whose shapes differ only in how much they request. */
export function sizelessShapeOf({ pod: { needs }, shape }: Member): string {
  const rest = withoutRequests.get(needs) ?? digestOf(JSON.stringify({ ...needs, requests: undefined }));
  withoutRequests.set(needs, rest);
  return rest + shape.slice(shape.indexOf(' '));
}

/** Pods that agree in this and in their needs are allowed the same nodes by the plugins. */
export function keyOfFilters(pod: Pod, { filters }: Filters): string {
  let text = '';
  for (const { reason, key = pod.uid, prefer = '' } of filters) text += `|${reason}|${key}|${prefer}`;
  return text;
}

/** The same for questions that have the same answer. `byLabels` is for an answer that depended on other pods. */
export function keyOfQuestion({ members }: Question, byLabels: boolean): string {
  const counts = new Map<string, number>();
  for (const { shape, pod } of members) {
    const key = byLabels ? `${shape} ${idOf(pod.labels)}` : shape;
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return [...counts]
    .map((entry) => entry.join('*'))
    .sort()
    .join('\n');
}
