import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import express, { type NextFunction, type Request, type Response } from 'express';
import { messageOf } from '../api/errors.js';
import { errorFields } from '../api/failures.js';
import { Refusal, SIGNATURE, type Hooks } from '../api/hooks.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import { bindBody, podBody } from './body.js';
import { parseBody } from './json.js';
import { BadRequest } from './limits.js';
import { reply } from './reply.js';
import { filterReply, parseBindCall, parseNodeCall, parsePreemptCall, preemptReply, prioritizeReply } from './wire.js';

export { BODY_LIMIT_MIB } from './limits.js';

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
  const [readBind, readPod] = [bindBody(), podBody()];
  for (const [hook, handler] of Object.entries(handlers)) {
    const answer = async (request: IncomingMessage & { body?: Buffer }, response: ServerResponse): Promise<void> => {
      if (request.body === undefined) throw new BadRequest('expected a JSON body, with Content-Type: application/json');
      const call = parseBody(request.body);
      const stop = metrics.hookSeconds.startTimer({ hook });
      const { body, rejected } = await Promise.resolve(handler(call, response)).finally(stop);
      metrics.hookRequests.inc({ hook, result: rejected ? 'rejected' : 'ok' });
      reply(response, 200, body);
    };
    const explain = (error: unknown, _request: IncomingMessage, response: ServerResponse, next: NextFunction): void => {
      if (response.headersSent) {
        next(error);
        return;
      }
      const fault = error instanceof BadRequest ? error : undefined;
      const result = fault ? 'invalid' : error instanceof Refusal ? 'rejected' : 'error';
      metrics.hookRequests.inc({ hook, result });
      log[result === 'rejected' ? 'debug' : 'warn']({ hook, ...errorFields(error) }, 'call not granted');
      // kube-scheduler drops the body of any other status than 200. Only filter and bind have a field for an error.
      const status = fault?.status ?? (hook === 'filter' || hook === 'bind' ? 200 : 500);
      reply(response, status, { Error: SIGNATURE + (fault ? 'bad request: ' : '') + messageOf(error) });
    };
    router.post(`/${hook}`, hook === 'bind' ? readBind : readPod, answer, explain);
  }
  return (request, response) => {
    router(request as Request, response as Response, () => {
      if (response.headersSent) response.destroy();
      else reply(response, 404, { Error: `${SIGNATURE}expected POST /filter, /prioritize, /bind or /preempt` });
    });
  };
}
