import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { SANDBOX } from '../api/timing.js';

export interface Reply {
  readonly status: number;
  readonly body: string;
}

/** One GET on a connection of its own, which a server that was restarted cannot have left half open. */
export async function probe(url: string, options: https.RequestOptions = {}): Promise<Reply> {
  const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
    const client = url.startsWith('https:') ? https : http;
    const request = client
      .get(url, { ...options, agent: false, timeout: SANDBOX.probeMs }, resolve)
      .on('error', reject);
    request.on('timeout', () => request.destroy(new Error(`no answer from ${url}`)));
  });
  return { status: response.statusCode ?? 0, body: await text(response) };
}
