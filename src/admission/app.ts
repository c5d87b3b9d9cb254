import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import pLimit from 'p-limit';
import { messageOf } from '../api/errors.js';
import { ADOPTIONS, pathFor, type Adoption } from '../api/review.js';
import { podBody } from '../extender/body.js';
import { parseBody } from '../extender/json.js';
import { BadRequest } from '../extender/limits.js';
import { reply } from '../extender/reply.js';
import { AS_IT_IS, BODY_LIMIT_MIB, parseReview, reviewReply, type Review, type Verdict } from './wire.js';

/** Calls that may be open at once. A Job's controller creates up to 500 pods in one batch. */
export const MOST_CALLS = 512;
/** Calls that may be with the main thread's reviewer at once. */
const MOST_REVIEWS = 16;

export type Result = 'ok' | 'invalid' | 'overloaded' | 'error';

/** `decide` gives undefined if it failed. Whatever the status, the API server goes on with the object as it is. */
export function admissionApp(
  decide: (review: Review) => Promise<Verdict | undefined>,
  observe: (result: Result, seconds: number) => void,
): RequestListener {
  const routes = new Map([undefined, ...ADOPTIONS].map((adoption) => [pathFor(adoption), adoption]));
  const readBody = podBody(BODY_LIMIT_MIB);
  const inTurn = pLimit(MOST_REVIEWS);
  const open = new Set<IncomingMessage>();
  const isFull = (): boolean => {
    // A response that is queued behind another on its connection is not told when that closes.
    if (open.size >= MOST_CALLS) for (const request of open) if (request.socket.destroyed) open.delete(request);
    return open.size >= MOST_CALLS;
  };

  const answer = async (
    body: Buffer | undefined,
    adoption: Adoption | undefined,
    response: ServerResponse,
  ): Promise<Result> => {
    // The API server has given up.
    if (response.destroyed) return 'overloaded';
    if (!body) throw new BadRequest('expected a JSON body, with Content-Type: application/json');
    const { uid, review } = parseReview(parseBody(body), adoption);
    const verdict = review ? await decide(review) : AS_IT_IS;
    reply(response, 200, reviewReply(uid, verdict ?? AS_IT_IS));
    return verdict ? 'ok' : 'error';
  };

  return (request: IncomingMessage & { body?: Buffer }, response) => {
    const started = performance.now();
    const done = (result: Result): void => {
      observe(result, (performance.now() - started) / 1000);
    };
    const refuse = (error: unknown): void => {
      const status = error instanceof BadRequest ? error.status : 500;
      reply(response, status, { message: messageOf(error) });
      done(status === 429 ? 'overloaded' : status === 500 ? 'error' : 'invalid');
    };
    // The API server adds its timeout as a query.
    const [path = ''] = (request.url ?? '').split('?');
    if (request.method !== 'POST' || !routes.has(path)) {
      refuse(new BadRequest(`expected POST ${[...routes.keys()].join(', ')}`, 404));
    } else if (isFull()) {
      refuse(new BadRequest(`${MOST_CALLS} calls are open already`, 429));
    } else {
      open.add(request);
      response.once('close', () => open.delete(request));
      readBody(request, response, (error) => {
        if (error) refuse(error);
        else inTurn(answer, request.body, routes.get(path), response).then(done, refuse);
      });
    }
  };
}
