import type { Labels, Metadata, RawCondition, RawPod } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import { WATCH } from '../api/timing.js';
import type { Api } from '../kube/api.js';
import { Reflector } from '../kube/reflector.js';
import { createLog } from '../telemetry/log.js';
import { waitFor } from './wait.js';

/** A whole pod as the API server sends it. */
export interface LivePod extends RawPod {
  readonly metadata: Metadata & { readonly name: string; readonly namespace: string; readonly uid: string };
  readonly status: NonNullable<RawPod['status']>;
}

export type PodListener = (pod: LivePod, event: 'added' | 'modified' | 'deleted', before?: LivePod) => void;

export function conditionOf(pod: RawPod | undefined, type: string): RawCondition | undefined {
  return pod?.status?.conditions?.find((condition) => condition.type === type);
}

export function hasEnded(pod: RawPod | undefined): boolean {
  return pod?.status?.phase === 'Succeeded' || pod?.status?.phase === 'Failed';
}

/** Running, Ready and not being deleted. */
export function isServing(pod: RawPod | undefined): boolean {
  return conditionOf(pod, 'Ready')?.status === 'True' && !pod?.metadata.deletionTimestamp;
}

/** An onlooker's view of every pod, which shares nothing with Berth's. */
export class PodWatch {
  private readonly pods = new Map<string, LivePod>();
  private readonly listeners = new Set<PodListener>();
  private readonly stopping = new AbortController();

  constructor(private readonly api: Api) {}

  async start(): Promise<void> {
    const reflector = new Reflector<LivePod, LivePod>(
      this.api,
      { path: pathOf({ kind: 'Pod' }), watchSeconds: WATCH.onlookerSeconds },
      {
        slim: (pod) => {
          Reflect.deleteProperty(pod.metadata, 'managedFields');
          return pod;
        },
        set: (pod) => {
          this.record(pod, false);
        },
        remove: (pod) => {
          this.record(pod, true);
        },
        replace: (all) => {
          const present = new Set(all.map((pod) => pod.metadata.uid));
          for (const [uid, pod] of this.pods) if (!present.has(uid)) this.record(pod, true);
          // In the order of their last writes, so that a pod's end still comes before its successor's start.
          const version = (pod: LivePod | undefined): number => Number(pod?.metadata.resourceVersion);
          for (const pod of all.sort((a, b) => version(a) - version(b))) {
            if (version(this.pods.get(pod.metadata.uid)) !== version(pod)) this.record(pod, false);
          }
        },
      },
      createLog('silent'),
    );
    void reflector.run(this.stopping.signal);
    await waitFor('pods are being watched', () => reflector.live);
  }

  stop(): void {
    this.stopping.abort();
  }

  /** In the order they were first seen. Without a namespace, those of all. */
  list(namespace?: string, labels: Labels = {}): LivePod[] {
    const wanted = Object.entries(labels);
    return [...this.pods.values()].filter(
      ({ metadata }) =>
        (namespace === undefined || metadata.namespace === namespace) &&
        wanted.every(([key, value]) => metadata.labels?.[key] === value),
    );
  }

  /** The listener gets every change in order, and must not throw. Returns a function that removes it. */
  subscribe(listener: PodListener): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  private record(pod: LivePod, deleted: boolean): void {
    const before = this.pods.get(pod.metadata.uid);
    if (deleted) this.pods.delete(pod.metadata.uid);
    else this.pods.set(pod.metadata.uid, pod);
    for (const listener of this.listeners) listener(pod, deleted ? 'deleted' : before ? 'modified' : 'added', before);
  }
}
