// The main thread's side of the webhook. Reviews run here, because they read the cache.
import { Worker } from 'node:worker_threads';
import { UserError } from '../api/errors.js';
import { errorFields } from '../api/failures.js';
import { WEBHOOK } from '../api/timing.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import { certificateOf } from './certificate.js';
import { Reviewer, type Surroundings } from './reviewer.js';
import type { FromThread, ThreadData, ToThread } from './thread.js';
import type { Review, Verdict } from './wire.js';

export interface WebhookRuntime extends Surroundings {
  readonly log: Log;
  readonly metrics: Metrics;
}

export class Webhook {
  private readonly reviewer: Reviewer;
  private readonly queue: Extract<FromThread, { type: 'review' }>[] = [];
  private readonly thread: Worker;
  private readonly ended: Promise<unknown>;
  private pausedAt = 0;
  /** Whether the webhook has a certificate and its thread runs. */
  serving = false;
  /** The port, once it is open. Rejects if the address or the certificate is bad. */
  readonly listening: Promise<number>;

  constructor(
    private readonly runtime: WebhookRuntime,
    { address, files }: ThreadData,
  ) {
    const workerData: ThreadData = { address, files };
    this.reviewer = new Reviewer(runtime);
    this.thread = new Worker(new URL('thread.js', import.meta.url), { workerData });
    this.ended = new Promise((resolve) => this.thread.once('exit', resolve));
    this.listening = new Promise((resolve, reject) => {
      this.thread.on('message', (message: FromThread) => {
        if (message.type === 'listening') resolve(message.port);
        else if (message.type === 'failed') reject(new UserError(message.message));
        else this.receive(message);
      });
      // Placement goes on without the webhook.
      this.thread.on('error', (error) => {
        this.serving = false;
        runtime.log.error(errorFields(error), 'the webhook has stopped');
        reject(error);
      });
    });
  }

  /** Serves this certificate from now on. Throws if it is not one, or the key is not its own. */
  use(cert: string, key: string): void {
    this.post({ type: 'certificate', certificate: certificateOf(cert, key) });
  }

  /** Lets the calls that are under way end. */
  async stop(): Promise<void> {
    this.post({ type: 'stop' });
    await this.ended;
  }

  private receive(message: FromThread): void {
    const { log, metrics } = this.runtime;
    if (message.type === 'review') {
      if (this.queue.push(message) > 1) return;
      // A review that comes alone does not wait for the rest of this turn of the event loop.
      if (performance.now() > this.pausedAt + 2 * WEBHOOK.sliceMs) this.work();
      else setImmediate(this.work);
    } else if (message.type === 'calls') {
      for (const [result, seconds] of message.calls) {
        metrics.admissionRequests.inc({ result });
        if (result === 'ok') metrics.admissionSeconds.observe(seconds);
      }
    } else if (message.type === 'certificate') {
      this.serving = true;
      metrics.admissionCertificateExpiry.set(message.expires / 1000);
      log.info({ expires: new Date(message.expires).toISOString() }, "loaded the webhook's certificate");
    } else if (message.type === 'bad-certificate') {
      log.warn({ error: message.message }, "keeping the webhook's last certificate");
    }
  }

  /** Reviews for half as long as the thread has just spent on other work, so that placement keeps most of a busy thread. */
  private readonly work = (): void => {
    const now = performance.now();
    const deadline = now + Math.min(WEBHOOK.sliceMs, (now - this.pausedAt) / 2);
    for (let next = this.queue.shift(); next; next = performance.now() < deadline ? this.queue.shift() : undefined) {
      this.post({ type: 'verdict', id: next.id, verdict: this.decide(JSON.parse(next.json) as Review) });
    }
    this.pausedAt = performance.now();
    if (this.queue.length > 0) setImmediate(this.work);
  };

  private decide(review: Review): Verdict | undefined {
    const { log, metrics } = this.runtime;
    try {
      const { changes, ...verdict } = this.reviewer.review(review);
      if (!review.dryRun) for (const change of changes) metrics.admissionChanges.inc({ change });
      return verdict;
    } catch (error) {
      log.warn({ kind: review.kind, namespace: review.namespace, ...errorFields(error) }, 'cannot review an object');
      return undefined;
    }
  }

  private post(message: ToThread): void {
    this.thread.postMessage(message);
  }
}
