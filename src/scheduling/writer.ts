import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { errorFields } from '../api/failures.js';
import { wakeRecord } from '../api/records.js';
import { keyOf, pathOf } from '../api/refs.js';
import { REWRITE_MS } from '../api/timing.js';
import type { Pod } from '../cache/pod.js';
import { isOutdated, type Executor } from '../controller/executor.js';
import type { Runtime } from '../controller/runtime.js';
import { WorkQueue } from '../controller/work-queue.js';
import { publishWait, retractWait } from '../lifecycle/held.js';

/** Writes to waiting pods, a few at a time. It never retries: whoever still wants a write asks for it again. */
export class Writer {
  private readonly queue: WorkQueue;
  private readonly written = new LRUCache<string, true>({ max: 20_000, ttl: REWRITE_MS });

  constructor(
    private readonly runtime: Runtime,
    private readonly executor: Executor,
  ) {
    this.queue = new WorkQueue(runtime.timers, () => undefined);
  }

  /** Has kube-scheduler try the pod again, and first on the nominated node if there is one. */
  wake(pod: Pod, nominate: string | undefined, nonce: string, failed?: (conflict: boolean) => void): void {
    const send = async (): Promise<void> => {
      await this.touch(pod, nominate, nonce);
      this.runtime.metrics.steers.inc({ result: 'sent' });
    };
    this.enqueue('wake', pod, send, failed);
  }

  /** The same for a pod that has no node, so that it gets a new message or a new chance. */
  retry(pod: Pod, done?: () => void): void {
    this.once('retry', pod, () => this.touch(pod, undefined).then(done));
  }

  /** Names a node for the pod's next attempt, or with null takes a nomination back. */
  nominate(pod: Pod, node: string | null): void {
    this.once('nominate', pod, () => this.touch(pod, node));
  }

  ungate(pod: Pod): void {
    this.once('ungate', pod, () => this.executor.perform([{ kind: 'ungate', target: pod }]));
  }

  publishWait(pod: Pod, message: string, node: string | undefined): void {
    this.once('publish', pod, () => this.executor.perform([publishWait(pod, message, node, this.runtime.now())]));
  }

  retractWait(pod: Pod): void {
    this.once('retract', pod, () => this.executor.perform([retractWait(pod, this.runtime.now())]));
  }

  private async touch(
    pod: Pod,
    nominatedNodeName: string | null | undefined,
    nonce: string = randomUUID(),
  ): Promise<void> {
    const annotations = wakeRecord.write({ nonce, node: nominatedNodeName ?? undefined });
    await this.runtime.api.patch(pathOf(pod, 'status'), {
      metadata: { resourceVersion: pod.version, annotations },
      status: { nominatedNodeName },
    });
  }

  private once(what: string, pod: Pod, send: () => Promise<void>): void {
    const key = `${what} ${pod.uid} ${pod.version}`;
    if (this.written.has(key)) return;
    this.written.set(key, true);
    this.enqueue(what, pod, send);
  }

  private enqueue(what: string, pod: Pod, send: () => Promise<void>, failed?: (conflict: boolean) => void): void {
    const report = (error: unknown): undefined => {
      if (!isOutdated(error))
        this.runtime.log.warn({ pod: keyOf(pod), what, ...errorFields(error) }, 'cannot update a waiting pod');
      failed?.(isOutdated(error));
    };
    this.queue.add(`${what} ${pod.uid}`, () => send().then(() => undefined, report));
  }
}
