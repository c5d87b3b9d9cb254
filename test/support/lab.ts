// Teams on nodes of eight GPUs, played through the real queue in memory. An evicted job is made again, as by its controller.
import type { Labels, RawNode } from '../../src/api/manifest.js';
import { slimNamespace } from '../../src/cache/objects.js';
import type { Pod } from '../../src/cache/pod.js';
import { Slimmer } from '../../src/cache/slim.js';
import { configSchema } from '../../src/config/schema.js';
import { feedsOf } from '../../src/kube/sources.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { explainPod } from '../../src/report/explain.js';
import { nodeManifest } from '../../src/sandbox/nodes.js';
import { Playback } from '../../src/simulate/playback.js';
import { berth, nodes, pod, type PodOptions } from './manifests.js';

export const MINUTE = 60_000;
const START = Date.parse('2030-01-01T00:00:00Z');

export interface LabJob extends Omit<PodOptions, 'gpus'> {
  readonly team: string;
  readonly name: string;
  /** More than eight are a gang. */
  readonly gpus: number;
  /** Without it, the job runs for ever. */
  readonly minutes?: number;
  queued: number;
  started: number | undefined;
  pods: Pod[];
  runs: number;
}

export interface LabEviction {
  readonly reason: string;
  readonly victims: readonly Pod[];
}

const sizeOf = ({ gpus }: LabJob): number => Math.ceil(gpus / 8);

function manifestOf(job: LabJob) {
  const size = sizeOf(job);
  const gang = size > 1 && { labels: berth({ gang: job.name }), annotations: berth({ 'gang-size': `${size}` }) };
  return JSON.parse(JSON.stringify(pod('', { ...job, ...gang, gpus: job.gpus / size })));
}

export class Lab {
  readonly playback: Playback;
  readonly jobs = new Map<string, LabJob>();
  readonly evictions: LabEviction[] = [];
  onBound?: (pod: Pod) => void;
  onEvicted?: (eviction: LabEviction) => void;
  private readonly slimmer: Slimmer;
  private serial = 0;

  constructor(nodeCount: number, teams: Record<string, Labels>, gpu: object = {}) {
    const config = configSchema(PLUGINS).parse({ gpu: { defaultSlots: 'auto', ...gpu } });
    this.slimmer = new Slimmer(config, PLUGINS);
    this.playback = new Playback({ nodes: [], namespaces: [] }, config, PLUGINS, START, {
      bound: (bound) => {
        this.jobOf(bound).started ??= this.now;
        this.onBound?.(bound);
      },
      evicted: (victims, reason) => {
        this.evictions.push({ reason, victims });
        this.onEvicted?.({ reason, victims });
        for (const job of new Set(victims.map((victim) => this.jobOf(victim)))) this.enqueue(job);
      },
    });
    for (const { name } of nodes('gpu', nodeCount)) this.setNode(name);
    for (const [name, labels] of Object.entries(teams)) this.setTeam(name, labels);
  }

  get now(): number {
    return this.playback.now;
  }

  get cluster() {
    return this.playback.cluster;
  }

  setNode(name: string, annotations: Labels = {}, spec: object = {}): void {
    const raw = nodeManifest({ name, gpus: 8 }) as RawNode;
    const metadata = { ...raw.metadata, uid: name, annotations: berth(annotations) };
    this.cluster.nodes.set(this.slimmer.node({ ...raw, metadata, spec }));
  }

  setTeam(name: string, labels: Labels, annotations: Labels = {}): void {
    const metadata = { name, uid: name, labels: berth(labels), annotations: berth(annotations) };
    this.cluster.namespaces.set(slimNamespace({ metadata }));
  }

  /** It starts at the next `pass`. */
  submit(team: string, gpus: number, options: Partial<LabJob> = {}): LabJob {
    const name = options.name ?? `job-${`${++this.serial}`.padStart(4, '0')}`;
    const job = { ...options, team, name, gpus, queued: 0, started: undefined, pods: [], runs: 0 };
    this.jobs.set(name, job);
    this.enqueue(job);
    return job;
  }

  /** Gives the job its Job object, as made and started now. */
  addJob(job: LabJob, spec: object = {}): void {
    const {
      name,
      team: namespace,
      pods: { length },
    } = job;
    const time = new Date(this.now).toISOString();
    const raw = {
      metadata: { name, namespace, uid: name, resourceVersion: `${++this.serial}`, creationTimestamp: time },
      spec: { parallelism: length, completions: length, template: manifestOf(job), ...spec },
      status: { startTime: time, active: length },
    };
    for (const { kind, query, sink } of feedsOf(this.cluster, this.slimmer, PLUGINS)) {
      const slim = kind === 'Job' && !query.labelSelector && sink.slim(raw);
      if (slim) sink.set(slim);
    }
  }

  /** Lets so many minutes go by. */
  pass(minutes = 0): this {
    const { playback } = this;
    const end = playback.now + minutes * MINUTE;
    const endOf = ({ started = Infinity, minutes = Infinity }: LabJob): number => started + minutes * MINUTE;
    for (playback.settle(); playback.now < end; playback.settle()) {
      playback.now = Math.min(end, playback.recheckAt, ...[...this.jobs.values()].map(endOf));
      for (const job of this.jobs.values()) if (endOf(job) <= playback.now) this.end(job);
    }
    return this;
  }

  end(job: LabJob): void {
    for (const { uid } of job.pods) this.playback.remove(uid);
    this.jobs.delete(job.name);
  }

  held(team: string): number {
    return this.cluster.gpusHeldBy(team);
  }

  jobOf({ controller }: Pod): LabJob {
    return this.jobs.get(controller!.name)!;
  }

  nodeOf({ pods: [first] }: LabJob): string | undefined {
    return this.cluster.nodeOf(first.uid);
  }

  /** The names of the evicted jobs, in order. */
  get victims(): string[] {
    return this.evictions.flatMap(({ victims }) => [...new Set(victims.map(({ controller }) => controller!.name))]);
  }

  explain({ pods: [{ uid }] }: LabJob) {
    const dossier = { raw: { metadata: {}, spec: { containers: [] } }, owners: [], events: [] };
    const found = explainPod(this.cluster.pods.get(uid)!, dossier, this.playback.view, new Map());
    const causes = Object.fromEntries(found.causes.map(({ code, message }) => [code, message]));
    const startsIn = found.estimatedStart && Math.round((Date.parse(found.estimatedStart) - this.now) / MINUTE);
    const fixes = Object.fromEntries(found.causes.map(({ code, fix }) => [code, fix]));
    return { causes, fixes, startsIn, position: found.position, noEstimate: found.noEstimate };
  }

  private enqueue(job: LabJob): void {
    const { name, team: namespace } = job;

    const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: name, controller: true }];
    for (const { uid } of job.pods) this.playback.remove(uid);
    Object.assign(job, { queued: this.now, started: undefined, runs: job.runs + 1 });
    job.pods = Array.from({ length: sizeOf(job) }, (_, index) => {
      const uid = `${name}-${job.runs}-${index}`;
      const { metadata, spec } = manifestOf(job);
      return this.playback.submit({ metadata: { ...metadata, name: uid, uid, namespace, ownerReferences }, spec });
    });
  }
}
