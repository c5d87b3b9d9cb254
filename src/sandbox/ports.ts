import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

const handedOut = new Set<number>();

/** A port below the ephemeral range, so that no outgoing connection takes it while its server restarts. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = randomInt(12_000, 30_000);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    const server = createServer().listen(port, LOOPBACK);
    const isFree = await once(server, 'listening').then(Boolean, () => false);
    await once(server.close(), 'close');
    if (isFree) return port;
  }
  throw new Error(`found no free port on ${LOOPBACK}`);
}
