import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import express, { type NextFunction, type Request, type Response } from 'express';
import { messageOf } from '../api/errors.js';
import { Refusal, SIGNATURE, type Hooks } from '../api/hooks.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import {
  BadRequest,
  filterReply,
  parseBindCall,
  parseNodeCall,
  parsePreemptCall,
  preemptReply,
  prioritizeReply,
} from './wire.js';

/** A full Node with its list of images is about 15 kB. */
export const BODY_LIMIT_MIB = 64;

interface Answer {
  readonly body: object;
  readonly rejected?: boolean;
}

type Handler = (body: unknown, response: ServerResponse) => Answer | Promise<Answer>;

/**
 * The four calls of kube-scheduler. They are served by a bare router, so requests and responses are Node's own:
 * an express application swaps their prototypes, which doubles the cost of a small call.
 */
export function extenderApp(hooks: Hooks, metrics: Metrics, log: Log): RequestListener {
  const handlers: Readonly<Record<string, Handler>> = {
    async filter(body) {
      const call = parseNodeCall(body);
      const result = await hooks.filter(call.pod, call.names);
      return { body: filterReply(call, result), rejected: result.kind === 'reject' };
    },
    prioritize(body) {
      const call = parseNodeCall(body);
      return { body: prioritizeReply(call, hooks.prioritize(call.pod, call.names)) };
    },
    async bind(body, response) {
      const closed = new AbortController();
      response.on('close', () => {
        if (!response.writableFinished) closed.abort();
      });
      await hooks.bind(parseBindCall(body), closed.signal);
      return { body: {} };
    },
    async preempt(body) {
      const { pod, candidates } = parsePreemptCall(body);
      const allowed = await hooks.preempt(pod, candidates);
      return { body: preemptReply(allowed), rejected: allowed.length < candidates.length };
    },
  };

  const router = express.Router();
  const json = express.json({ limit: BODY_LIMIT_MIB * 2 ** 20, inflate: false });
  for (const [hook, handler] of Object.entries(handlers)) {
    const answer = async (request: IncomingMessage & { body?: unknown }, response: ServerResponse): Promise<void> => {
      if (request.body === undefined) throw new BadRequest('expected a JSON body, with Content-Type: application/json');
      const stop = metrics.hookSeconds.startTimer({ hook });
      const { body, rejected } = await Promise.resolve(handler(request.body, response)).finally(stop);
      metrics.hookRequests.inc({ hook, result: rejected ? 'rejected' : 'ok' });
      reply(response, 200, body);
    };
    const explain = (error: unknown, _request: IncomingMessage, response: ServerResponse, next: NextFunction): void => {
      if (response.headersSent) {
        next(error);
        return;
      }
      const fault = requestFault(error);
      const result = fault ? 'invalid' : error instanceof Refusal ? 'rejected' : 'error';
      metrics.hookRequests.inc({ hook, result });
      log[result === 'rejected' ? 'debug' : 'warn']({ hook, error: messageOf(error) }, 'call not granted');
      // kube-scheduler drops the body of any other status than 200. Only filter and bind have a field for an error.
      const status = fault?.status ?? (hook === 'filter' || hook === 'bind' ? 200 : 500);
      reply(response, status, { Error: SIGNATURE + (fault?.message ?? messageOf(error)) });
    };
    router.post(`/${hook}`, json, answer, explain);
  }
  return (request, response) => {
    router(request as Request, response as Response, () => {
      if (response.headersSent) response.destroy();
      else reply(response, 404, { Error: `${SIGNATURE}expected POST /filter, /prioritize, /bind or /preempt` });
    });
  };
}

function reply(response: ServerResponse, status: number, body: object): void {
  const text = JSON.stringify(body);
  response.writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) });
  response.end(text);
}

function requestFault(error: unknown): { status: number; message: string } | undefined {
  if (error instanceof BadRequest) return { status: 400, message: `bad request: ${error.message}` };
  // express.json marks its errors with a status.
  const { status } = error as { status?: unknown };
  if (status === 413) return { status, message: `the request is larger than the limit of ${BODY_LIMIT_MIB} MiB` };
  return typeof status === 'number' && status < 500
    ? { status, message: `the body is not valid JSON: ${messageOf(error)}` }
    : undefined;
}
