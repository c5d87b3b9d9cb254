// The webhook's own thread. Handshakes, bodies and their parsing stay here, so a flood of calls cannot hold up placement.
import { Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { parentPort, workerData } from 'node:worker_threads';
import { messageOf, UserError } from '../api/errors.js';
import { WEBHOOK } from '../api/timing.js';
import { close, listen, type Address } from '../extender/listen.js';
import { admissionApp, MOST_CALLS, type Result } from './app.js';
import { readCertificate, type Certificate, type CertificateFiles } from './certificate.js';
import type { Review, Verdict } from './wire.js';

export interface ThreadData {
  readonly address: Address;
  /** Without files, the certificate comes in a message. */
  readonly files: CertificateFiles | undefined;
}

export type FromThread =
  | { readonly type: 'listening'; readonly port: number }
  | { readonly type: 'failed' | 'bad-certificate'; readonly message: string }
  | { readonly type: 'certificate'; readonly expires: number }
  /** As JSON, so that the receiver chooses when to spend time on it. */
  | { readonly type: 'review'; readonly id: number; readonly json: string }
  | { readonly type: 'calls'; readonly calls: readonly (readonly [Result, seconds: number])[] };

export type ToThread =
  | { readonly type: 'verdict'; readonly id: number; readonly verdict: Verdict | undefined }
  | { readonly type: 'certificate'; readonly certificate: Certificate }
  | { readonly type: 'stop' };

const post = (message: FromThread): void => parentPort?.postMessage(message);

async function run({ address, files }: ThreadData): Promise<void> {
  const waiting = new Map<number, (verdict: Verdict | undefined) => void>();
  let lastId = 0;
  const decide = (review: Review): Promise<Verdict | undefined> =>
    new Promise((resolve) => {
      waiting.set(++lastId, resolve);
      post({ type: 'review', id: lastId, json: JSON.stringify(review) });
    });
  const calls: [Result, number][] = [];
  const app = admissionApp(decide, (...call) => {
    if (calls.push(call) > 1) return;
    setTimeout(() => {
      post({ type: 'calls', calls: calls.splice(0) });
    }, WEBHOOK.reportMs);
  });

  let certificate = files && readCertificate(files);
  const { arrivalMs, checkMs } = WEBHOOK;
  const timeouts = { handshakeTimeout: arrivalMs, requestTimeout: arrivalMs, connectionsCheckingInterval: checkMs };
  const server = await listen(app, address, { ...certificate, ...timeouts });
  if (!(server instanceof Server)) throw new Error('the server does not use TLS');
  server.maxConnections = 2 * MOST_CALLS;
  const use = (next: Certificate): void => {
    server.setSecureContext((certificate = next));
    post({ type: 'certificate', expires: next.expires });
  };
  if (certificate) use(certificate);
  post({ type: 'listening', port: (server.address() as AddressInfo).port });

  // A kubelet renews a Secret's files by swapping a link above them, which a watch on the files would miss.
  let fault = '';
  setInterval(() => {
    if (!files) return;
    try {
      const next = readCertificate(files, certificate);
      fault = '';
      if (next !== certificate) use(next);
    } catch (error) {
      if (fault !== messageOf(error)) post({ type: 'bad-certificate', message: (fault = messageOf(error)) });
    }
  }, WEBHOOK.reloadMs);

  parentPort?.on('message', (message: ToThread) => {
    if (message.type === 'stop') {
      void close(server, WEBHOOK.timeoutSeconds * 1000).then(() => process.exit());
    } else if (message.type === 'certificate') {
      if (message.certificate.cert !== certificate?.cert) use(message.certificate);
    } else {
      waiting.get(message.id)?.(message.verdict);
      waiting.delete(message.id);
    }
  });
}

try {
  await run(workerData as ThreadData);
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  post({ type: 'failed', message: error.message });
}
