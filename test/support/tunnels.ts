import { once } from 'node:events';
import { createServer as httpServer, request as httpRequest } from 'node:http';
import { createServer as httpsServer, type ServerOptions } from 'node:https';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import { LOOPBACK } from '../../src/sandbox/ports.js';

export interface Tunnel {
  readonly url: string;
  /** The host and port that each client asked for, after its `user:password@` if it gave one. */
  readonly asked: readonly string[];
  stop(): void;
}

/** A proxy on loopback. Whatever it is asked for, it leads to this one port on loopback; with none, it answers 403. */
export async function startTunnel(
  scheme: 'http' | 'https' | 'socks5',
  port: number | undefined,
  tls: ServerOptions = {},
): Promise<Tunnel> {
  const asked: string[] = [];
  const sockets: Socket[] = [];
  const join = (client: Duplex): void => void pipeline(client, connect(port!, LOOPBACK), client, () => undefined);
  let server: Server;
  if (scheme === 'socks5') {
    server = createServer((client) => {
      client.once('data', () => {
        client.write(Buffer.from([5, 0]));
        client.once('data', (request: Buffer) => {
          const host = request[3] === 1 ? request.subarray(4, -2).join('.') : request.subarray(5, -2).toString();
          asked.push(`${host}:${request.readUInt16BE(request.length - 2)}`);
          client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
          join(client);
        });
      });
    });
  } else {
    const web = scheme === 'https' ? httpsServer(tls) : httpServer();
    web.on('connect', ({ url, headers }, client: Duplex) => {
      const login = headers['proxy-authorization']?.replace('Basic ', '');
      asked.push(`${login ? `${atob(login)}@` : ''}${url}`);
      if (port === undefined) return void client.end('HTTP/1.1 403 Forbidden\r\n\r\n');
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      join(client);
    });
    web.on('request', (request, response) => {
      const { host, pathname, search } = new URL(request.url);
      asked.push(host);
      const headers = { ...request.headers, host: LOOPBACK };
      const options = { host: LOOPBACK, port, method: request.method, path: pathname + search, headers, agent: false };
      const onward = httpRequest(options, (reply) => reply.pipe(response.writeHead(reply.statusCode!, reply.headers)));
      request.pipe(onward.on('error', () => response.destroy()));
    });
    server = web;
  }
  server.on('connection', (socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, LOOPBACK), 'listening');
  return {
    url: `${scheme}://${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    asked,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
