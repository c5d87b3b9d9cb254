// Turns the GPU pods that a cluster still has into jobs, whichever scheduler placed them.
import { timeOf } from '../api/conditions.js';
import { PREFIX } from '../api/keys.js';
import type { Container, Labels, RawPod, Template } from '../api/manifest.js';
import { groupBy } from '../cache/indexes.js';
import { byAge, isFinished, type Pod } from '../cache/pod.js';
import { Slimmer } from '../cache/slim.js';
import type { Config } from '../config/schema.js';
import type { Plugin } from '../framework/plugin.js';
import type { Job } from './jobs.js';
import { Trace } from './trace.js';

interface Member {
  readonly pod: Pod;
  readonly template: Template;
  readonly start: number;
  readonly end: number;
}

export class Past {
  private readonly trace = new Trace();
  private readonly members: Member[] = [];
  private readonly slimmer: Slimmer;

  /** A pod that still runs counts as ending `now`. */
  constructor(
    private readonly config: Config,
    plugins: readonly Plugin[],
    private readonly now: number,
  ) {
    this.slimmer = new Slimmer(config, plugins);
  }

  add(raw: RawPod): void {
    const pod = this.slimmer.pod({ ...raw, spec: { ...raw.spec, schedulerName: this.config.schedulerName } });
    const skip = (reason: string): void => {
      this.trace.add(reason, `pod ${pod.namespace}/${pod.name}`);
    };
    const start = Math.max(pod.boundAt ?? NaN, pod.created);
    const end = isFinished(pod) ? endOf(raw) : this.now;
    if (pod.resourceClaims.length > 0) skip('it has ResourceClaims, which are not simulated');
    else if (!pod.takesSlot) return;
    else if (pod.nodeName === undefined) skip('it has not started');
    else if (end === 0) skip('its status does not say when it ended');
    else this.members.push({ pod, template: templateOf(raw), start, end: Math.max(start, end) });
  }

  toTrace(): Trace {
    const members = this.members.toSorted((a, b) => byAge(a.pod, b.pod));
    for (const sameName of groupBy(members, ({ pod }) => gangKeyOf(pod) ?? pod.uid).values())
      for (const run of runsOf(sameName)) this.trace.add(jobOf(run), `pod ${run[0].pod.namespace}/${run[0].pod.name}`);
    return this.trace;
  }
}

/** The gang plugin has read from the pod which gang it declares. */
function gangKeyOf({ data }: Pod): string | undefined {
  return (data.gang as { readonly key: string } | undefined)?.key;
}

/** A gang's name can be used again. A pod that started after another had ended belongs to a later run. */
function runsOf(members: readonly Member[]): [Member, ...Member[]][] {
  const runs: [Member, ...Member[]][] = [];
  for (const member of members.toSorted((a, b) => a.start - b.start)) {
    const run = runs.at(-1);
    if (run?.every(({ start, end }) => member.start < end || member.start === start)) run.push(member);
    else runs.push([member]);
  }
  return runs;
}

function jobOf(members: readonly [Member, ...Member[]]): Job {
  const started = Math.max(...members.map(({ start }) => start));
  return {
    submitted: Math.min(...members.map(({ pod }) => pod.created)),
    started,
    durationMs: Math.max(...members.map(({ end }) => end)) - started,
    gpus: members.reduce((sum, { pod }) => sum + pod.gpus, 0),
    team: members[0].pod.namespace,
    pods: members.map(({ template }) => template),
  };
}

function endOf({ status }: RawPod): number {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return Math.max(0, ...containers.map(({ state }) => timeOf(state?.terminated?.finishedAt)));
}

/** What decides the pod's place and turn. Volumes, and rules about other pods, name objects that are not simulated. */
function templateOf({ metadata, spec }: RawPod): Template {
  const only = (name: string, values: Labels = {}): Labels =>
    Object.fromEntries(Object.entries(values).filter(([key]) => key === PREFIX + name));
  const sized = ({ name, resources, restartPolicy }: Container): Container => ({ name, resources, restartPolicy });
  return {
    metadata: { labels: only('gpu-job', metadata.labels), annotations: only('no-evict', metadata.annotations) },
    spec: {
      containers: spec.containers.map(sized),
      initContainers: spec.initContainers?.map(sized),
      resources: spec.resources,
      overhead: spec.overhead,
      os: spec.os,
      nodeSelector: spec.nodeSelector,
      affinity: { nodeAffinity: spec.affinity?.nodeAffinity },
      tolerations: spec.tolerations,
      priority: spec.priority,
      preemptionPolicy: spec.preemptionPolicy,
      restartPolicy: spec.restartPolicy,
      activeDeadlineSeconds: spec.activeDeadlineSeconds,
      terminationGracePeriodSeconds: spec.terminationGracePeriodSeconds,
    },
  };
}
