import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request as httpsRequest, type Server } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';
import { LOOPBACK } from '../../src/sandbox/ports.js';

export interface Fault {
  /** `read` is a get or a list. */
  readonly on: 'read' | 'watch' | 'write';
  /** Tested against the method and the path, as in `POST /api/v1/namespaces/a/pods/b/binding`. */
  readonly match?: RegExp;
  /**
   * A number is answered in the API server's place. `lose-reply` forwards the request and then cuts the connection.
   * `hold` keeps the request until the fault is lifted, and then forwards it even if its sender has gone.
   */
  readonly effect: 403 | 404 | 429 | 500 | 'lose-reply' | 'hold';
  /** The text that goes with a numeric effect. */
  readonly message?: string;
  /** Seconds, sent as Retry-After with a numeric effect. */
  readonly retryAfter?: number;
  /** How many requests it hits. By default, all. */
  readonly times?: number;
  /** Asked for each request that matches. */
  readonly when?: () => boolean;
}

export interface Injection {
  readonly hits: number;
  /** What the API server answered to the requests that were hit and reached it. */
  readonly replies: readonly number[];
  lift(): void;
}

interface ActiveFault extends Fault, Injection {
  hits: number;
  readonly replies: number[];
  readonly lifted: Promise<void>;
}

interface Delay {
  readonly match: RegExp;
  readonly ms: number;
  readonly lifted: Promise<void>;
  lift(): void;
}

interface Watch {
  readonly line: string;
  readonly response: ServerResponse;
  silent: boolean;
}

/** What an API server answers to everyone until it has read its roles. */
export const STARTING = { effect: 403, message: 'forbidden: User "berth" cannot do this yet' } as const;

const EVERYTHING = /^/;
const EXPIRED = `${JSON.stringify({ type: 'ERROR', object: status(410) })}\n`;

/** Stands between a client and the sandbox's own API server, on loopback, and fails as networks and servers do. */
export class FaultProxy {
  private readonly server: Server;
  private readonly agent: Agent;
  private readonly sockets = new Set<Socket>();
  private readonly watches = new Set<Watch>();
  private readonly faults = new Set<ActiveFault>();
  private readonly delays = new Set<Delay>();

  static async start(plane: ControlPlane): Promise<FaultProxy> {
    const proxy = new FaultProxy(plane);
    await once(proxy.server.listen(0, LOOPBACK), 'listening');
    return proxy;
  }

  private constructor(private readonly plane: ControlPlane) {
    const [cert, key] = [readFileSync(plane.certFile), readFileSync(plane.keyFile)];
    this.agent = new Agent({ ca: cert, keepAlive: true });
    // Node's 5 s would close idle connections under the client, which is a fault that no test asked for.
    this.server = createServer({ cert, key, keepAliveTimeout: 90_000 }, (request, response) => {
      this.serve(request, response).catch(() => response.destroy());
    });
    this.server.on('connection', (socket: Socket) => {
      this.sockets.add(socket.on('close', () => this.sockets.delete(socket)));
    });
  }

  /** Writes a kubeconfig that leads through this proxy, and returns its path. */
  kubeconfig(name: string, token: string): string {
    const { port } = this.server.address() as AddressInfo;
    return this.plane.kubeconfig(name, token, { server: `https://${LOOPBACK}:${port}` });
  }

  inject(fault: Fault): Injection {
    const active: ActiveFault = { ...fault, hits: 0, replies: [], ...liftable(() => this.faults.delete(active)) };
    this.faults.add(active);
    return active;
  }

  /** Watches, open and new, deliver everything in order but this much later. */
  lagWatches(ms: number, match = EVERYTHING): Pick<Injection, 'lift'> {
    const delay: Delay = { match, ms, ...liftable(() => this.delays.delete(delay)) };
    this.delays.add(delay);
    return delay;
  }

  /** Watches, open and new, are accepted but deliver nothing until this is lifted. */
  stallWatches(match = EVERYTHING): Pick<Injection, 'lift'> {
    return this.lagWatches(Infinity, match);
  }

  /** The open watches never deliver, end or close again, as when a firewall forgets them. Returns how many. */
  silenceWatches(match = EVERYTHING): number {
    return this.openWatches(match).map((watch) => (watch.silent = true)).length;
  }

  /** The open watches end with 410 Gone, and what they had not delivered is lost. Returns how many. */
  expireWatches(match = EVERYTHING): number {
    return this.openWatches(match).map((watch) => {
      watch.silent = true;
      return watch.response.end(EXPIRED);
    }).length;
  }

  /** Sends a TCP reset on every connection. Returns how many. */
  resetConnections(): number {
    return [...this.sockets].map((socket) => socket.resetAndDestroy()).length;
  }

  /** Lifts every fault. */
  heal(): void {
    for (const each of [...this.faults, ...this.delays]) each.lift();
  }

  async stop(): Promise<void> {
    for (const socket of this.sockets) socket.destroy();
    this.heal();
    this.agent.destroy();
    await new Promise((resolve) => this.server.close(resolve));
  }

  private openWatches(match: RegExp): Watch[] {
    return [...this.watches].filter(
      ({ line, silent, response }) => match.test(line) && !silent && !response.writableEnded,
    );
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = new URL(request.url ?? '/', this.plane.server);
    const line = `${request.method} ${url.pathname}`;
    const kind = request.method !== 'GET' ? 'write' : url.searchParams.has('watch') ? 'watch' : 'read';
    const body = await buffer(request);
    const fault = [...this.faults].find(
      ({ on, match = EVERYTHING, hits, times = Infinity, when }) =>
        on === kind && match.test(line) && hits < times && (when?.() ?? true),
    );
    if (fault) fault.hits++;
    if (typeof fault?.effect === 'number') {
      if (fault.retryAfter !== undefined) response.setHeader('retry-after', fault.retryAfter);
      response
        .writeHead(fault.effect, { 'content-type': 'application/json' })
        .end(JSON.stringify(status(fault.effect, fault.message)));
      return;
    }
    if (fault?.effect === 'hold') await fault.lifted;
    const reply = await this.forward(request, body);
    const code = reply.statusCode ?? 502;
    fault?.replies.push(code);
    if (fault?.effect === 'lose-reply' || response.destroyed) {
      reply.destroy();
      response.destroy();
      return;
    }
    if (reply.headers['retry-after']) response.setHeader('retry-after', reply.headers['retry-after']);
    response.writeHead(code, { 'content-type': reply.headers['content-type'] ?? 'application/json' });
    if (kind === 'watch' && code === 200) await this.relay(reply, { line, response, silent: false });
    else response.end(await buffer(reply));
  }

  private forward({ method, url: path, headers }: IncomingMessage, body: Buffer): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const options = { method, path, headers, agent: this.agent };
      httpsRequest(this.plane.server, options, resolve).on('error', reject).end(body);
    });
  }

  private async relay(reply: IncomingMessage, watch: Watch): Promise<void> {
    const { response } = watch;
    response.flushHeaders();
    this.watches.add(watch);
    response.on('close', () => {
      this.watches.delete(watch);
      reply.destroy();
    });
    let delivered: Promise<unknown> = Promise.resolve();
    const deliver = (send: () => void): void => {
      const waits = [...this.delays]
        .filter(({ match }) => match.test(watch.line))
        .map(({ ms, lifted }) => (ms === Infinity ? lifted : sleep(ms, undefined, { ref: false })));
      delivered = Promise.all([delivered, ...waits]).then(() => watch.silent || response.destroyed || send());
    };
    // Whole events only, so that a 410 never lands in the middle of one.
    let rest = '';
    for await (const chunk of reply.setEncoding('utf8') as AsyncIterable<string>) {
      const text = rest + chunk;
      const events = text.slice(0, text.lastIndexOf('\n') + 1);
      rest = text.slice(events.length);
      if (events !== '') deliver(() => response.write(events));
    }
    deliver(() => response.end());
  }
}

function status(code: number, message = `the fault proxy answered ${code}`): object {
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, message };
}

function liftable(remove: () => void): { lifted: Promise<void>; lift: () => void } {
  let resolve = (): void => undefined;
  const lifted = new Promise<void>((settle) => (resolve = settle));
  return {
    lifted,
    lift() {
      remove();
      resolve();
    },
  };
}
