import { messageOf } from '../api/errors.js';
import type { Manifest, RawNode, RawPod } from '../api/manifest.js';
import { keyOf, pathOf } from '../api/refs.js';
import { LONGEST_TIMER_MS, SIMULATED_KUBELET, WATCH } from '../api/timing.js';
import { hasCode, type Api } from '../kube/api.js';
import { Reflector } from '../kube/reflector.js';
import { createLog } from '../telemetry/log.js';
import { boundPod, isFinished, type BoundPod } from './bound-pod.js';
import { readyCondition } from './nodes.js';
import type { SimulatedContainer } from './simulated-container.js';
import { SimulatedPod } from './simulated-pod.js';
import { waitFor } from './wait.js';

const WRITERS = 16;
const UNREACHABLE = 'node.kubernetes.io/unreachable';
const STARTED = (): boolean => true;

/** A pod, or the name of one in the kubelet's `namespace`. */
export type PodRef = Manifest | string;

interface Entry {
  pod: BoundPod;
  life?: SimulatedPod;
  /** The fingerprint of the last status that was written. */
  written?: string;
  timer?: NodeJS.Timeout;
  busy?: boolean;
  again?: boolean;
  error?: unknown;
}

/** Plays the kubelet of every node. No container runs: a pod does what its fields say, or what it is told here. */
export class Kubelet {
  /** Where a pod that is given by name alone is looked for. */
  namespace = 'default';
  private readonly entries = new Map<string, Entry>();
  private nodes = new Set<string>();
  private readonly frozen = new Set<string>();
  /** Pods that wait for their node to appear or to answer again. */
  private readonly stranded = new Set<Entry>();
  private readonly queue = new Set<Entry>();
  private readonly stopping = new AbortController();
  private writers = 0;
  private addresses = 0;

  constructor(private readonly api: Api) {}

  async start(): Promise<void> {
    const log = createLog('silent');
    const nodes = new Reflector<RawNode, string>(
      this.api,
      { path: pathOf({ kind: 'Node' }), watchSeconds: WATCH.onlookerSeconds },
      {
        slim: (node) => node.metadata.name,
        set: (name) => {
          if (this.nodes.has(name)) return;
          this.nodes.add(name);
          this.wakeStranded();
        },
        remove: (name) => {
          this.nodes.delete(name);
          this.frozen.delete(name);
        },
        replace: (names) => {
          this.nodes = new Set(names);
          this.wakeStranded();
        },
      },
      log,
    );
    const pods = new Reflector<RawPod, BoundPod>(
      this.api,
      {
        path: pathOf({ kind: 'Pod' }),
        query: { fieldSelector: 'spec.nodeName!=' },
        watchSeconds: WATCH.onlookerSeconds,
      },
      {
        slim: boundPod,
        set: (pod) => {
          this.observe(pod);
        },
        remove: (pod) => {
          this.forget(keyOf(pod));
        },
        replace: (all) => {
          const present = new Set(all.map(keyOf));
          for (const key of this.entries.keys()) if (!present.has(key)) this.forget(key);
          for (const pod of all) this.observe(pod);
        },
      },
      log,
    );
    for (const reflector of [nodes, pods]) void reflector.run(this.stopping.signal);
    await waitFor('the simulated kubelets are watching', () => nodes.live && pods.live);
  }

  stop(): void {
    this.stopping.abort();
    for (const key of this.entries.keys()) this.forget(key);
  }

  hasNode(name: string): boolean {
    return this.nodes.has(name);
  }

  /**
   * Every main container exits, whatever the restart policy, and the phase follows.
   * Like the next three, it waits until there is something to act on, and then until all that follows is written.
   */
  finish(pod: PodRef, exitCode = 0): Promise<void> {
    return this.control(
      pod,
      (life) => life.initialized,
      (life) => {
        life.finish(exitCode, Date.now());
      },
    );
  }

  /** One container exits, which may be an init container. Its restart policy decides what follows. */
  exitContainer(pod: PodRef, container: string, exitCode = 0): Promise<void> {
    return this.controlContainer(pod, container, (life, found) => {
      life.exit(found, exitCode, Date.now());
    });
  }

  /** The named container, by default the first main one, exits with 1 and runs again, whatever the restart policy. */
  restartContainer(pod: PodRef, container?: string): Promise<void> {
    return this.controlContainer(pod, container, (life, found) => {
      life.restart(found, Date.now());
    });
  }

  /** Decides the readiness probes from now on. Readiness gates still count. */
  setReady(pod: PodRef, ready: boolean): Promise<void> {
    return this.control(pod, STARTED, (life) => {
      life.ready = ready;
    });
  }

  /** Until `release`, the pod's exits show, but no restart and no final phase follows, as under a slow kubelet. */
  holdBack(pod: PodRef): Promise<void> {
    return this.control(pod, STARTED, (life) => {
      life.held = true;
    });
  }

  release(pod: PodRef): Promise<void> {
    return this.control(pod, STARTED, (life) => {
      life.held = false;
    });
  }

  /** The node still looks Ready, but its pods neither start, nor end, nor finish being deleted. */
  freeze(node: string): void {
    this.frozen.add(node);
  }

  thaw(node: string): void {
    this.frozen.delete(node);
    this.wakeStranded();
  }

  /** Not Ready is a frozen node with the condition and NoSchedule taint that the node lifecycle controller gives it. */
  async setNodeReady(name: string, ready: boolean): Promise<void> {
    if (ready) this.thaw(name);
    else this.freeze(name);
    const node = await this.api.patch<RawNode>(pathOf({ kind: 'Node', name }, 'status'), {
      status: { conditions: [readyCondition(ready)] },
    });
    const taints = (node.spec?.taints ?? []).filter(({ key }) => key !== UNREACHABLE);
    if (!ready) taints.push({ key: UNREACHABLE, effect: 'NoSchedule' });
    await this.api.patch(pathOf({ kind: 'Node', name }), { spec: { taints } });
  }

  private controlContainer(
    pod: PodRef,
    name: string | undefined,
    change: (life: SimulatedPod, container: SimulatedContainer) => void,
  ): Promise<void> {
    return this.control(
      pod,
      (life) => life.container(name).running,
      (life) => {
        change(life, life.container(name));
      },
    );
  }

  private async control(
    ref: PodRef,
    possible: (life: SimulatedPod) => boolean,
    change: (life: SimulatedPod) => void,
  ): Promise<void> {
    const { namespace = this.namespace, name = '', uid } = typeof ref === 'string' ? { name: ref } : ref.metadata;
    const key = keyOf({ namespace, name });
    const started = (): [Entry, SimulatedPod] | undefined => {
      const entry = this.entries.get(key);
      if (!entry?.life || !entry.written || (uid ?? entry.pod.uid) !== entry.pod.uid) return undefined;
      return possible(entry.life) ? [entry, entry.life] : undefined;
    };
    const [entry, life] = await waitFor(`pod ${key} has started`, started);
    change(life);
    this.enqueue(entry);
    await waitFor(`the status of pod ${key} is written`, () => {
      if (this.entries.get(key) !== entry) return true;
      if (entry.error !== undefined) throw new Error(messageOf(entry.error));
      if (entry.busy || this.queue.has(entry)) return false;
      if (this.stranded.has(entry) || isFinished(entry.pod)) return true;
      return !life.lagging && entry.written === life.fingerprint();
    });
  }

  private observe(pod: BoundPod): void {
    const key = keyOf(pod);
    if (this.entries.get(key)?.pod.uid !== pod.uid) this.forget(key);
    const entry = this.entries.get(key) ?? { pod };
    this.entries.set(key, entry);
    keepNewer(entry, pod);
    this.enqueue(entry);
  }

  private forget(key: string): void {
    const entry = this.entries.get(key);
    if (!entry) return;
    clearTimeout(entry.timer);
    this.entries.delete(key);
    this.queue.delete(entry);
    this.stranded.delete(entry);
  }

  private wakeStranded(): void {
    const entries = [...this.stranded];
    this.stranded.clear();
    for (const entry of entries) this.enqueue(entry);
  }

  private enqueue(entry: Entry): void {
    if (entry.busy) {
      entry.again = true;
      return;
    }
    this.queue.add(entry);
    if (this.writers < WRITERS) void this.work();
  }

  private async work(): Promise<void> {
    this.writers++;
    for (const entry of this.queue) {
      this.queue.delete(entry);
      clearTimeout(entry.timer);
      entry.busy = true;
      let wakeAt: number;
      try {
        wakeAt = await this.sync(entry);
        entry.error = undefined;
      } catch (error) {
        entry.error = error;
        wakeAt = Date.now() + SIMULATED_KUBELET.retryMs;
      }
      entry.busy = false;
      if (this.entries.get(keyOf(entry.pod)) !== entry) continue;
      if (entry.again) this.queue.add(entry);
      else if (wakeAt < Infinity) {
        const wake = (): void => {
          this.enqueue(entry);
        };
        entry.timer = setTimeout(wake, Math.min(Math.max(wakeAt - Date.now(), 1), LONGEST_TIMER_MS));
      }
      entry.again = false;
    }
    this.writers--;
  }

  /** Makes at most one write. Returns when to look again. */
  private async sync(entry: Entry): Promise<number> {
    const { pod } = entry;
    const ref = { kind: 'Pod', namespace: pod.namespace, name: pod.name } as const;
    if (!this.nodes.has(pod.node) || this.frozen.has(pod.node)) {
      this.stranded.add(entry);
      return Infinity;
    }
    if (isFinished(pod)) {
      // With no grace left, only finalizers keep the pod.
      if (!pod.graceMs) return Infinity;
      await this.api
        .delete(pathOf(ref), { gracePeriodSeconds: 0, preconditions: { uid: pod.uid } })
        .catch((error: unknown) => {
          if (!hasCode(error, 404)) throw error;
        });
      return Infinity;
    }
    const now = Date.now();
    const life = (entry.life ??= new SimulatedPod(pod, now, this.nextAddress()));
    // Each step is written before the next is taken, so that a watcher sees them all.
    const unwritten = entry.written !== undefined && entry.written !== life.fingerprint();
    const wakeAt = unwritten ? now : life.advance(pod, now);
    const fingerprint = life.fingerprint();
    if (fingerprint === entry.written && life.changedConditions(pod, now).length === 0) return wakeAt;
    // The version keeps this write from bringing back a pod that someone else has just failed.
    const metadata = { uid: pod.uid, resourceVersion: pod.version };
    const reply = await this.api.patch<RawPod>(pathOf(ref, 'status'), { metadata, status: life.status(pod, now) });
    entry.written = fingerprint;
    keepNewer(entry, boundPod(reply) ?? pod);
    return wakeAt;
  }

  private nextAddress(): string {
    const count = this.addresses++;
    return `10.${128 + (Math.floor(count / 64_000) % 128)}.${Math.floor(count / 250) % 256}.${(count % 250) + 2}`;
  }
}

/** A reply can overtake the watch. Versions are etcd's revisions here, so they can be compared. */
function keepNewer(entry: Entry, pod: BoundPod): void {
  if (Number(pod.version) > Number(entry.pod.version)) entry.pod = pod;
}
