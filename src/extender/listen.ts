import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http, { type RequestListener, type Server } from 'node:http';
import https from 'node:https';
import { BlockList, isIP } from 'node:net';
import { messageOf, UserError } from '../api/errors.js';
import { SERVER } from '../api/timing.js';

export interface Address {
  readonly flag: string;
  readonly host: string | undefined;
  readonly port: number;
}

export interface TlsFiles {
  readonly certFile: string;
  readonly keyFile: string;
  readonly clientCaFile: string;
}

export function parseAddress(flag: string, text: string): Address {
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([^:]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) throw new UserError(`${flag}: expected HOST:PORT, found "${text}"`);
  return { flag, host: bracketed ?? (plain || undefined), port: Number(port) };
}

export function isLoopback(host = ''): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return host === 'localhost' || (isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4'));
}

/** The TLS settings for the extender's address. Whoever reaches /bind can place pods. */
export function guard(
  { flag, host }: Address,
  { certFile, keyFile, clientCaFile }: TlsFiles,
): https.ServerOptions | undefined {
  const keys = 'tls.certFile, tls.keyFile and tls.clientCaFile';
  if (!certFile && !keyFile && !clientCaFile) {
    if (isLoopback(host)) return undefined;
    throw new UserError(
      `${flag}: whoever reaches /bind can place pods, so an address other than loopback needs client certificates; set ${keys}`,
    );
  }
  if (!certFile || !keyFile || !clientCaFile) throw new UserError(`set all of ${keys}, or none`);
  try {
    const [cert, key, ca] = [certFile, keyFile, clientCaFile].map((file) => readFileSync(file));
    return { cert, key, ca, requestCert: true, rejectUnauthorized: true };
  } catch (error) {
    throw new UserError(`cannot read a file of ${keys}: ${messageOf(error)}`);
  }
}

export async function listen(
  app: RequestListener,
  { flag, host, port }: Address,
  tls?: https.ServerOptions,
): Promise<Server> {
  try {
    const options = { keepAlive: true, keepAliveInitialDelay: SERVER.tcpProbeMs, keepAliveTimeout: SERVER.keepAliveMs };
    const server = tls ? https.createServer({ ...options, ...tls }, app) : http.createServer(options, app);
    await once(server.listen({ port, host, backlog: 4096 }), 'listening');
    return server;
  } catch (error) {
    const inUse = (error as { code?: unknown }).code === 'EADDRINUSE';
    throw new UserError(
      `${flag}: cannot listen on ${host ?? ''}:${port}: ${inUse ? 'the port is in use' : messageOf(error)}`,
    );
  }
}

/** Calls the listener whenever a client connects while no other connection is open. */
export function onFirstConnection(server: Server, listener: () => void): void {
  let open = 0;
  server.on('connection', (socket) => {
    if (open++ === 0) listener();
    socket.once('close', () => open--);
  });
}

/** Stops the server. Calls that are under way get `graceMs` to end. */
export async function close(server: Server, graceMs: number): Promise<void> {
  const closed = once(server.close(), 'close');
  const idle = setInterval(() => {
    server.closeIdleConnections();
  }, SERVER.drainMs);
  const cutOff = setTimeout(() => {
    server.closeAllConnections();
  }, graceMs);
  await closed;
  clearInterval(idle);
  clearTimeout(cutOff);
}
