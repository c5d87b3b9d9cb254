// When the entries of the queue will start. It plays the queue forward in a what-if, with the planner that places pods.

import type { Assignment } from '../cache/cluster.js';
import { SortedList } from '../cache/indexes.js';
import { isService, type Pod } from '../cache/pod.js';
import { NOWHERE, type NodeRef } from '../cache/snapshot.js';
import { hasFreeSlot } from '../fit/slots.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { clusterReconcilersOf } from '../planner/parts.js';
import { QUICK, SHORTLIST } from '../planner/planner.js';
import { Pools, type Pool } from '../planner/pools.js';
import { capsOf } from './caps.js';
import { reclaimStarts } from './reclaims.js';
import { RunTimes } from './run-times.js';
import { schedule } from './schedule.js';

/** In the planner's steps. The entries that it does not reach have no estimate. */
const EFFORT = 4_000_000;
/** The same for the looks at nodes of all its searches together. */
const MOST_LOOKS = 10_000_000;
const STEPS_PER_ENTRY = 30;
/** For each round's pass over the entries that have started already. */
const STEPS_PER_SKIP = 0.5;
/** For each pause in the work of a plugin that looks ahead. */
const STEPS_PER_PAUSE = 10;
/** In a deep queue that work costs more than this. It is then not done again until so many times as much else is. */
const CHEAP_FORESIGHT = 3000;
const FORESIGHT_REST = 2;
/** Ends that are closer together than this share of the time until them are played as one. */
const SAME_ROUND = 0.01;
/** A job of unknown length could end at any moment. If such jobs hold more of the slots, an estimate would be a guess. */
const MOST_UNKNOWN = 0.1;

/** The time at which each pod is expected to start, by its UID. A pod whose start is unknown is left out. */
export function* estimateStarts(view: View): Work<Map<string, number>> {
  const starts = yield* new Forecast(view).play();
  for (const [uid, at] of yield* reclaimStarts(view)) starts.set(uid, Math.min(at, starts.get(uid) ?? at));
  return starts;
}

/** The slots of a pool of nodes, and how many of them are held for an unknown time. */
interface Reach {
  readonly slots: number;
  unknown: number;
  /** How far `Forecast.unknown` has been counted. */
  counted: number;
}

class Forecast {
  private readonly starts = new Map<string, number>();
  /** Its clock moves on, for the plugins that read it. */
  private readonly view: View & { now: number };
  private readonly started: Pod[] = [];
  private readonly runTimes: RunTimes;
  /** The latest comes first, so that the next one is cheap to remove. */
  private readonly ends = new SortedList<{ pod: Pod; at: number; order: number }>(
    (a, b) => b.at - a.at || b.order - a.order,
  );
  /** The nodes with a free slot, in the order in which they got it. */
  private readonly open: NodeRef[] = [];
  private readonly freedAt = new Map<string, number>();
  /** The node of each slot that is held for an unknown time. */
  private readonly unknown: string[] = [];
  private readonly unknownIn = new Map<string, number>();
  private readonly reaches = new Map<Pool, Reach>();
  private readonly pools: Pools;
  private steps = 0;
  private readonly looks = { left: MOST_LOOKS };
  private foreseeAt = 0;

  constructor(private readonly present: View) {
    this.view = Object.assign(present.fork(), { future: { since: present.now, starts: this.started } });
    this.runTimes = new RunTimes(present);
    this.pools = new Pools(present);
  }

  *play(): Work<Map<string, number>> {
    const { view, present } = this;
    const { waitingForSlot } = view.cluster;
    if (waitingForSlot.items.length === 0) return this.starts;
    for (const info of [...view.nodeInfos()].filter(({ node }) => node.slots > 0)) {
      for (const pod of info.pods.values()) this.expect(pod, info.name, pod.startedAt ?? present.now);
      if (this.isOpen(info.name)) this.open.push(info);
      yield;
    }
    let waiting = waitingForSlot.items.filter((pod) => view.nodeOf(pod) === undefined).length;
    do {
      // Ranking costs a look at every open node. Where many are open, the first that fits will do for a forecast.
      const choice = this.open.length <= SHORTLIST ? { shortlist: SHORTLIST } : {};
      const among = ({ takesSlot }: Pod): NodeRef[] | undefined => (takesSlot ? this.open : undefined);
      this.steps += waitingForSlot.items.length * STEPS_PER_SKIP;
      const holders: Pod[] = [];
      for (const decision of this.open.length > 0
        ? schedule(view, { among, ...choice, effort: QUICK, budget: this.looks })
        : []) {
        if (decision) this.steps += STEPS_PER_ENTRY * decision.group.unplaced.length;
        if (decision?.kind === 'start') holders.push(...this.start(decision.assignments));
        if (this.open.length === 0 || this.isSpent()) break;
        yield;
      }
      // As in placement, a start counts as its namespace's turn only once the pass is over.
      for (const pod of holders) this.started.push(pod);
      waiting -= holders.length;
      yield;
    } while (waiting > 0 && !this.isSpent() && (yield* this.advance()));
    return this.starts;
  }

  private isSpent(): boolean {
    return this.steps >= EFFORT || this.looks.left <= 0;
  }

  /** Moves the clock to the next end, and takes the pods that end then off their nodes. False if none is known. */
  private *advance(): Work<boolean> {
    const { view, ends, present } = this;
    let next = ends.items.at(-1);
    if (!next) return false;
    view.now = Math.max(view.now, next.at);
    yield* this.foresee();
    const until = view.now + (view.now - present.now) * SAME_ROUND;
    for (; next && next.at <= until; next = ends.items.at(-1)) {
      ends.delete(next);
      const node = view.nodeOf(next.pod) ?? '';
      view.assume(next.pod, NOWHERE);
      this.freedAt.set(node, next.at);
      this.reopen(node);
    }
    return true;
  }

  /** Plugins pause after each piece of their work, so their pauses are what is counted. */
  private *foresee(): Work<void> {
    if (this.steps < this.foreseeAt) return;
    const before = this.steps;
    for (const reconciler of clusterReconcilersOf(this.view.plugins)) {
      const work = reconciler.foresee?.(this.view);
      while (work?.next().done === false) {
        this.steps += STEPS_PER_PAUSE;
        yield;
      }
    }
    const spent = this.steps - before;
    this.foreseeAt = spent > CHEAP_FORESIGHT ? this.steps + spent * FORESIGHT_REST : 0;
  }

  /** Gives an entry its nodes. Returns the pods that took a slot. */
  private start(assignments: readonly Assignment[]): Pod[] {
    const { view } = this;
    const at = assignments.reduce((latest, { node }) => Math.max(latest, this.freedAt.get(node) ?? 0), view.now);
    const holders = assignments.flatMap(({ pod }) => (pod.takesSlot ? pod : []));
    const isKnown = at === this.present.now || holders.every((pod) => this.isPredictable(pod));
    for (const { pod, node } of assignments) {
      if (isKnown) this.starts.set(pod.uid, at);
      view.assume({ ...pod, boundAt: at, startedAt: at }, node);
      this.expect(pod, node, isKnown ? at : undefined);
      this.reopen(node);
    }
    return holders;
  }

  private expect(pod: Pod, node: string, start: number | undefined): void {
    const at = start === undefined ? undefined : this.runTimes.endOf(pod, start);
    if (at !== undefined) this.ends.add({ pod, at, order: this.steps++ });
    else if (pod.takesSlot && !isService(pod)) {
      this.unknown.push(node);
      this.unknownIn.set(pod.namespace, (this.unknownIn.get(pod.namespace) ?? 0) + 1);
    }
  }

  private isOpen(name: string): boolean {
    const info = this.view.nodeInfo(name);
    return info !== undefined && !info.node.cordoned && hasFreeSlot(info, this.view);
  }

  private reopen(name: string): void {
    const index = this.open.findIndex((node) => node.name === name);
    const isOpen = this.isOpen(name);
    if (isOpen && index < 0) this.open.push({ name });
    else if (!isOpen && index >= 0) this.open.splice(index, 1);
  }

  private isPredictable(pod: Pod): boolean {
    if (this.unknown.length === 0) return true;
    const cap = Math.min(...capsOf(pod.namespace, this.view.cluster).map(({ most }) => most));
    if ((this.unknownIn.get(pod.namespace) ?? 0) > cap * MOST_UNKNOWN) return false;
    const pool = this.pools.of([pod]);
    let reach = this.reaches.get(pool);
    if (!reach) {
      reach = { slots: [...pool.values()].reduce((sum, { node }) => sum + node.slots, 0), unknown: 0, counted: 0 };
      this.reaches.set(pool, reach);
      this.steps += this.view.cluster.nodes.size;
    }
    for (const node of this.unknown.slice(reach.counted)) reach.unknown += Number(pool.has(node));
    reach.counted = this.unknown.length;
    return reach.unknown <= reach.slots * MOST_UNKNOWN;
  }
}
