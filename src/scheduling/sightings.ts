import { LRUCache } from 'lru-cache';
import type { Runtime } from '../controller/runtime.js';
import { Refusal, type BindRequest } from '../api/hooks.js';
import type { RawPod } from '../api/manifest.js';
import type { Pod } from '../cache/pod.js';
import { pathOf } from '../api/refs.js';
import type { Slimmer } from '../cache/slim.js';

/** Filter calls are serial, so this holds up every pod behind the one that waits. */
const CATCH_UP_MS = 200;

/** Finds the pod that a call is about. kube-scheduler can be ahead of Berth's own watch, and a bind carries no pod. */
export class Sightings {
  private readonly seen = new LRUCache<string, Pod>({ max: 2000 });
  private readonly watchers = new Set<() => void>();

  constructor(
    private readonly runtime: Runtime,
    private readonly slimmer: Slimmer,
  ) {
    runtime.cluster.subscribe(() => {
      for (const watcher of this.watchers) watcher();
    });
  }

  /** The newer of the pod in the call and the one in the cache. */
  of(raw: RawPod): Pod {
    const cached = this.cached(raw);
    if (cached) return cached;
    const pod = this.slimmer.pod(raw);
    this.seen.set(pod.uid, pod);
    return pod;
  }

  /** Gives the watch a moment to show the pod, and so all the pods before it. */
  catchUp(raw: RawPod): Promise<void> {
    return this.until(() => this.cached(raw) !== undefined);
  }

  /** Waits a moment, at most, for a change that makes the condition true. */
  async until(condition: () => boolean): Promise<void> {
    if (condition()) return;
    await new Promise<void>((resolve) => {
      const done = (): void => {
        this.watchers.delete(watcher);
        clearTimeout(timer);
        resolve();
      };
      const watcher = (): void => {
        if (condition()) done();
      };
      const timer = setTimeout(done, CATCH_UP_MS);
      this.watchers.add(watcher);
    });
  }

  async forBind({ uid, namespace, name }: BindRequest): Promise<Pod> {
    const [cached, seen] = [this.runtime.cluster.pods.get(uid), this.seen.get(uid)];
    this.seen.delete(uid);
    const known = seen && !(cached && isAsNew(cached.version, seen.version)) ? seen : cached;
    if (known?.namespace === namespace && known.name === name) return known;
    const raw = await this.runtime.api.find<RawPod>(pathOf({ kind: 'Pod', namespace, name }));
    if (raw?.metadata.uid !== uid) throw new Refusal(`there is no pod ${namespace}/${name} with the UID ${uid}`);
    return this.slimmer.pod(raw);
  }

  private cached({ metadata }: RawPod): Pod | undefined {
    const pod = this.runtime.cluster.pods.get(metadata.uid ?? '');
    return pod && isAsNew(pod.version, metadata.resourceVersion ?? '') ? pod : undefined;
  }
}

/** Versions are decimal counters on every API server that is backed by etcd. No promise rests on this comparison. */
function isAsNew(version: string, other: string): boolean {
  return version.length === other.length ? version >= other : version.length > other.length;
}
