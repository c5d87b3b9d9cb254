// Reads the bytes of requests, in bounded memory however many come at once.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import express from 'express';
import pLimit from 'p-limit';
import { messageOf } from '../api/errors.js';
import { SERVER } from '../api/timing.js';
import { BadRequest, BIND_LIMIT_KIB, BODY_LIMIT_MIB, tooLarge } from './limits.js';

/** Above this a body is large. kube-scheduler's usual call, a pod and a sample of node names, is under 50 kB. */
const SMALL_BYTES = 256 * 2 ** 10;
export const MAX_WAITING = 64;

type Middleware = (request: IncomingMessage, response: ServerResponse, next: (error?: unknown) => void) => void;

export function bindBody(): Middleware {
  return bytes(BIND_LIMIT_KIB * 2 ** 10, () => tooLarge('the request', BIND_LIMIT_KIB, 'KiB'));
}

/**
 * For the calls that carry a pod and nodes. Large bodies, and those of unknown length, are read and answered one at a
 * time, while the other large bodies stay unread in their sockets. A small body never waits.
 */
export function podBody(limitMib = BODY_LIMIT_MIB): Middleware {
  const read = bytes(limitMib * 2 ** 20, () => tooLarge('the request', limitMib, 'MiB'));
  const inTurn = pLimit(1);
  return (request, response, next) => {
    if (Number(request.headers['content-length']) <= SMALL_BYTES) {
      read(request, response, next);
    } else if (inTurn.pendingCount >= MAX_WAITING) {
      next(new BadRequest(`${MAX_WAITING} large requests are waiting already`, 429));
    } else {
      inTurn(async () => {
        if (request.socket.destroyed) return;
        const over = new AbortController();
        const cutOff = setTimeout(() => request.socket.destroy(), SERVER.largeBodyMs);
        // A response that is queued behind another on its connection is not told when that closes.
        const closes = [response, request.socket].map((each) => once(each, 'close', { signal: over.signal }));
        read(request, response, next);
        await Promise.race(closes).catch(() => undefined);
        over.abort();
        clearTimeout(cutOff);
      }).catch(next);
    }
  };
}

function bytes(limit: number, overLimit: () => BadRequest): Middleware {
  const read: Middleware = express.raw({ type: 'application/json', limit, inflate: false });
  return (request, response, next) => {
    read(request, response, (error?: unknown) => {
      // express marks the sender's faults with a status.
      const { status = 500 } = (error ?? {}) as { status?: number };
      if (status === 413) next(overLimit());
      else next(status < 500 ? new BadRequest(`cannot read the body: ${messageOf(error)}`, status) : error);
    });
  };
}
