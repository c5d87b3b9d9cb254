import type { Api } from '../../kube/api.js';
import { Reflector } from '../../kube/reflector.js';
import type { RawEvent } from '../../api/manifest.js';
import { pathOf } from '../../api/refs.js';
import { createLog } from '../../telemetry/log.js';
import { conditionOf, hasEnded, isServing, type LivePod, type PodWatch } from '../pod-watch.js';

interface Event extends RawEvent {
  readonly involvedObject: { readonly name?: string; readonly namespace?: string };
  readonly reportingComponent?: string;
  readonly source?: { readonly component?: string };
}

/** kube-scheduler reports these under its profile's name, which is Berth's too. The pods already show them. */
const SCHEDULER_REASONS = ['Scheduled', 'FailedScheduling'];

/** Tells what happens to pods, and what Berth reports, as the API server shows it. */
export class Narrator {
  private namespace: string | undefined;
  private since = performance.now();

  constructor(private readonly print: (line: string) => void) {}

  listen(pods: PodWatch, api: Api, signal: AbortSignal): void {
    pods.subscribe((pod, event, before) => {
      const news = event === 'deleted' ? ['is gone'] : changes(pod, before);
      for (const text of news) this.tell(pod.metadata, text);
    });
    const ignore = (): void => undefined;
    const sink = {
      slim: (event: Event) => (isFromBerth(event) ? event : undefined),
      set: (event: Event) => {
        this.tell(event.involvedObject, `Event ${event.reason ?? ''}: ${event.message ?? ''}`);
      },
      remove: ignore,
      replace: ignore,
    };
    void new Reflector(api, { path: pathOf({ kind: 'Event' }), watchSeconds: 60 }, sink, createLog('silent')).run(
      signal,
    );
  }

  /** Restarts the clock, and from now on tells only of namespaces whose names begin so, or of all. */
  focus(namespace: string | undefined): void {
    this.namespace = namespace;
    this.since = performance.now();
  }

  private tell({ name = '', namespace = '' }: Event['involvedObject'], text: string): void {
    if (this.namespace !== undefined && !namespace.startsWith(this.namespace)) return;
    const seconds = `${((performance.now() - this.since) / 1000).toFixed(1)}s`.padStart(8);
    const subject = namespace === this.namespace ? name : `${namespace}/${name}`;
    this.print(`${seconds}  ${subject.padEnd(35)} ${text.replace(/\p{Cc}+/gu, ' ')}`);
  }
}

function isFromBerth({ reportingComponent, source, reason = '' }: Event): boolean {
  return (reportingComponent || source?.component || '').startsWith('berth') && !SCHEDULER_REASONS.includes(reason);
}

function changes(pod: LivePod, before: LivePod | undefined): string[] {
  const facts = [waiting, placed, ready, ended, evicted];
  return facts.flatMap((fact) => {
    const text = fact(pod);
    return text && text !== (before && fact(before)) ? [text] : [];
  });
}

/** Berth's reason if it gave one. kube-scheduler's counts of nodes and its notes on preemption would bury it. */
function waiting(pod: LivePod): string | undefined {
  const message = conditionOf(pod, 'PodScheduled')?.message;
  if (!message || pod.spec.nodeName) return undefined;
  const causes = message.replace(/^0\/\d+ nodes are available: /, '').replace(/ (no new claims|preemption:).*/s, '');
  const own = causes.split(/(?:^|, )\d+ /).find((cause) => cause.startsWith('Berth: '));
  return (own?.replace('Berth: waiting', 'waits') ?? `waits: ${causes}`).replace(/\.$/, '');
}

function placed({ spec }: LivePod): string | undefined {
  return spec.nodeName && `is placed on ${spec.nodeName}`;
}

function ready(pod: LivePod): string | undefined {
  return isServing(pod) ? `is Ready at ${pod.status.podIP ?? ''}` : undefined;
}

function ended(pod: LivePod): string | undefined {
  if (!hasEnded(pod) || pod.metadata.deletionTimestamp) return undefined;
  return pod.status.phase === 'Succeeded' ? 'has succeeded' : 'has failed';
}

function evicted(pod: LivePod): string | undefined {
  if (!pod.metadata.deletionTimestamp) return undefined;
  return conditionOf(pod, 'DisruptionTarget')?.status === 'True' ? 'is evicted' : undefined;
}
