import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { API } from '../api/timing.js';
import type { Credentials } from './credentials.js';

const MAX_SOCKETS = 32;

export interface Call {
  readonly method: string;
  readonly path: string;
  readonly body?: string | undefined;
  readonly contentType?: string | undefined;
  /** For the whole exchange, the body included. */
  readonly timeoutMs: number;
  readonly signal?: AbortSignal | undefined;
  /** Watches and Lease renewals have their own connections, so that a burst of writes cannot starve them. */
  readonly urgent?: boolean | undefined;
}

interface Session {
  readonly headers: RequestOptions['headers'];
  readonly auth: RequestOptions['auth'];
  readonly identity: string;
  readonly pooled: http.Agent;
  readonly urgent: http.Agent;
}

/**
 * Keep-alive HTTP to the API server. The client library would open a connection for each call, and undici costs 26 MB of
 * memory and 110 ms at each start more than Node's own client.
 */
export class Transport {
  private session: Promise<Session> | undefined;
  private last: Session | undefined;
  private expires = 0;

  constructor(private readonly credentials: Credentials) {}

  async send(call: Call): Promise<IncomingMessage> {
    const [asked, opening] = [performance.now(), this.current()];
    const session = await opening;
    // A credential plugin may wait minutes for a person. That is fine for a read, but a write must not be sent late.
    if (call.method !== 'GET' && performance.now() - asked > call.timeoutMs)
      throw new Error(`no credentials within ${call.timeoutMs / 1000}s`);
    const { server } = this.credentials;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = (server.protocol === 'http:' ? http : https).request({
        hostname: urlToHttpOptions(server).hostname,
        port: server.port,
        method: call.method,
        path: server.pathname.replace(/\/$/, '') + call.path,
        agent: call.urgent ? session.urgent : session.pooled,
        auth: session.auth,
        signal: call.signal,
        headers: {
          ...(session.headers as http.OutgoingHttpHeaders | undefined),
          accept: 'application/json',
          'user-agent': 'berth',
          ...(call.body === undefined
            ? {}
            : {
                'content-type': call.contentType ?? 'application/json',
                'content-length': Buffer.byteLength(call.body),
              }),
        },
      });
      const timer = setTimeout(() => {
        const error = new Error(`no answer within ${call.timeoutMs / 1000}s`);
        // A request that still waits for a socket reports nothing when destroyed.
        reject(error);
        request.destroy(error);
      }, call.timeoutMs);
      request.on('close', () => {
        clearTimeout(timer);
      });
      // The proxy agent would pass on a proxy's 403 or 404 as if the API server had said it.
      request.on('proxyConnect', ({ statusCode }: { statusCode: number }) => {
        if (statusCode !== 200) reject(new Error(`the proxy answered ${statusCode}`));
      });
      // With a string for a body, Node would write the headers in the string's encoding.
      request
        .on('response', resolve)
        .on('error', reject)
        .end(call.body && Buffer.from(call.body));
    });
    if (response.statusCode === 401 && opening === this.session) {
      this.expires = 0;
      this.credentials.forget?.();
    }
    return response;
  }

  close(): void {
    this.last?.pooled.destroy();
    this.last?.urgent.destroy();
  }

  private current(): Promise<Session> {
    if (this.session && performance.now() < this.expires) return this.session;
    // Every call waits for this one attempt to get credentials, however long it takes.
    this.expires = Infinity;
    this.session = this.open().catch((error: unknown) => {
      this.expires = 0;
      throw error;
    });
    return this.session;
  }

  /** Tokens rotate often and certificates rarely; only new certificates need new connections. */
  private async open(): Promise<Session> {
    const options = await this.credentials.resolve();
    const identity = JSON.stringify([options.ca, options.cert]);
    const agents =
      this.last?.identity === identity
        ? this.last
        : { pooled: keepAlive(options, MAX_SOCKETS), urgent: keepAlive(await this.credentials.resolve(), Infinity) };
    this.expires = performance.now() + Math.min(API.credentialsMs, (options.expires ?? Infinity) - Date.now());
    this.last = { ...agents, identity, headers: options.headers, auth: options.auth };
    return this.last;
  }
}

function keepAlive(options: RequestOptions, maxSockets: number): http.Agent {
  const agent = options.agent as http.Agent & { options: http.AgentOptions };
  Object.assign(agent.options, { keepAlive: true, timeout: API.idleMs });
  // The agent has one pool, so any name will do. Node would build it from the certificates' text, several times for each call.
  return Object.assign(agent, { keepAlive: true, maxSockets, getName: () => 'api' });
}
