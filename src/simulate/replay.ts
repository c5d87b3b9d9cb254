// Plays jobs through the queue, from one moment at which something happens to the next.
import { SortedList } from '../cache/indexes.js';
import { compareText, type Pod } from '../cache/pod.js';
import type { Config } from '../config/schema.js';
import type { Plugin } from '../framework/plugin.js';
import { finish } from '../framework/work.js';
import { plan } from '../planner/planner.js';
import { whyWaiting } from '../queue/decision.js';
import { hardwareOf, podsOf, type Hardware, type Job, type Site } from './jobs.js';
import { Playback } from './playback.js';

export interface Run {
  /** When its pods were made. */
  readonly queued: number;
  readonly start: number;
  end: number;
  /** Why Berth ended it, if it did. The job then runs again from its beginning. */
  evictedFor?: string;
}

export interface History {
  readonly job: Job;
  readonly runs: Run[];
  /** Why it could never start, if so. */
  never?: string;
}

/** A job that has pods. */
interface Live {
  readonly history: History;
  readonly name: string;
  uids: readonly string[];
  queued: number;
  /** Set while it runs. */
  run: Run | undefined;
}

/** With no job running and none to come, only a record that lapses can start one. So many such moments are played. */
const MOST_IDLE_MOMENTS = 100;
/** A job is dropped after so many evictions. Two that are longer than their `max-runtime` would take turns for ever. */
export const MOST_EVICTIONS = 20;
const TOO_LARGE = 'no nodes have room for it, even when empty';

/** The history of each job, in the order of submission. It yields how many jobs have ended so far. */
export function replay(
  jobs: readonly Job[],
  site: Site,
  config: Config,
  plugins: readonly Plugin[],
): Generator<number, History[]> {
  return new Replay(jobs, site, config, plugins).play();
}

class Replay {
  private readonly histories: History[];
  private readonly playback: Playback;
  /** The same site with no job on it. */
  private readonly empty: Playback;
  private readonly hardware: Hardware;
  private readonly nodeCount: number;
  private readonly byName = new Map<string, Live>();
  /** The next to end is last. */
  private readonly running = new SortedList<Live>(
    (a, b) => (b.run?.end ?? 0) - (a.run?.end ?? 0) || compareText(b.name, a.name),
  );
  private readonly verdicts = new Map<string, string | undefined>();
  private ended = 0;

  constructor(jobs: readonly Job[], site: Site, config: Config, plugins: readonly Plugin[]) {
    this.histories = jobs.toSorted((a, b) => a.submitted - b.submitted).map((job) => ({ job, runs: [] }));
    const observer = { bound: this.start.bind(this), evicted: this.requeue.bind(this) };
    const now = this.histories[0]?.job.submitted ?? 0;
    this.playback = new Playback(site, config, plugins, now, observer);
    this.empty = new Playback(site, config, plugins, now);
    this.hardware = hardwareOf(site, config);
    this.nodeCount = site.nodes.length;
  }

  *play(): Generator<number, History[]> {
    const { playback, histories, running, byName } = this;
    const digits = `${histories.length}`.length;
    for (let [next, idle] = [0, 0]; idle < MOST_IDLE_MOMENTS;) {
      const event = Math.min(histories[next]?.job.submitted ?? Infinity, running.items.at(-1)?.run?.end ?? Infinity);
      const now = Math.min(event, byName.size > running.items.length ? playback.recheckAt : Infinity);
      if (now === Infinity) break;
      idle = event === Infinity ? idle + 1 : 0;
      playback.now = now;
      for (let live = running.items.at(-1); live?.run && live.run.end <= now; live = running.items.at(-1)) {
        this.stop(live);
        this.retire(live);
      }
      // Jobs of one moment queue by their names.
      for (let history = histories[next]; history && history.job.submitted <= now; history = histories[++next])
        this.admit(history, `job-${`${next}`.padStart(digits, '0')}`);
      playback.settle();
      yield this.ended;
    }
    for (const { history, uids } of byName.values()) {
      const pod = playback.cluster.pods.get(uids[0] ?? '');
      history.never = pod && whyWaiting(pod, playback.view);
    }
    return histories;
  }

  private admit(history: History, name: string): void {
    const never = this.whyNever(history.job);
    if (never === undefined) {
      const live = { history, name, uids: [], queued: 0, run: undefined };
      this.byName.set(name, live);
      this.enqueue(live);
    } else {
      history.never = never;
      this.ended++;
    }
  }

  /** Why the job would not start even with the site to itself. */
  private whyNever(job: Job): string | undefined {
    if (!job.pods && job.gpus > this.hardware.mostGpus * this.nodeCount) return TOO_LARGE;
    const key = JSON.stringify([job.team, job.gpus, job.cpu, job.memory, job.pods]);
    if (this.verdicts.has(key)) return this.verdicts.get(key);
    const { empty } = this;
    const pods = podsOf(job, 'job', 0, this.hardware).map((raw) => empty.submit(raw));
    const outcome = finish(plan(pods, empty.view));
    const verdict = outcome.kind === 'member' ? outcome.reason : TOO_LARGE;
    // A job that only a guarantee keeps out may start once other jobs of its team run.
    const mayStart =
      outcome.kind === 'placement' || (outcome.kind === 'unfit' && (outcome.gaveUp || outcome.premises.length > 0));
    for (const { uid } of pods) empty.remove(uid);
    this.verdicts.set(key, mayStart ? undefined : verdict);
    return this.verdicts.get(key);
  }

  private enqueue(live: Live): void {
    const { job, runs } = live.history;
    live.queued = this.playback.now;
    live.uids = podsOf(job, live.name, runs.length, this.hardware).map((raw) => this.playback.submit(raw).uid);
  }

  private start({ controller }: Pod): void {
    const live = this.byName.get(controller?.name ?? '');
    if (!live || live.run) return;
    const { job, runs } = live.history;
    const { now } = this.playback;
    live.run = {
      queued: live.queued,
      start: now,
      end: now + Math.min(job.durationMs, (job.limitSeconds ?? Infinity) * 1000),
    };
    runs.push(live.run);
    this.running.add(live);
  }

  private stop(live: Live): void {
    this.running.delete(live);
    live.run = undefined;
    for (const uid of live.uids) this.playback.remove(uid);
  }

  private retire({ name }: Live): void {
    this.byName.delete(name);
    this.ended++;
  }

  private requeue(victims: readonly Pod[], reason: string): void {
    for (const { controller } of victims) {
      const live = this.byName.get(controller?.name ?? '');
      const run = live?.run;
      if (!live || !run) continue;
      this.stop(live);
      Object.assign(run, { end: this.playback.now, evictedFor: reason });
      if (live.history.runs.length < MOST_EVICTIONS) this.enqueue(live);
      else this.retire(live);
    }
  }
}
