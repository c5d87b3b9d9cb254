// The routes of `berth ui`.
import { createHash } from 'node:crypto';
import type { RequestListener } from 'node:http';
import { fileURLToPath } from 'node:url';
import express, { type ErrorRequestHandler } from 'express';
import { messageOf, UserError } from '../api/errors.js';
import { hasCode } from '../kube/api.js';
import { guard } from './guard.js';
import { pictureOf, podsOn, type Reading } from './picture.js';
import type { ClusterReply, ExplainReply, NoPicture, PodRef } from './protocol.js';

/** Where `npm run build` puts the bundle of ./page. */
const BUNDLE = fileURLToPath(new URL('page', import.meta.url));
const NAME = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;
/** A picture is reused for this many times what it took to make, which leaves a large cluster's watches time to keep up. */
const REST_FACTOR = 2;

export interface Source {
  /** The API server's address. */
  readonly server: string;
  read(): Reading | NoPicture;
  explain(pod: PodRef): Promise<ExplainReply>;
}

export function uiApp(source: Source, token: string, bundle = BUNDLE): RequestListener {
  const latest = throttled(source);
  return express()
    .disable('x-powered-by')
    .disable('etag')
    .use(guard(token))
    .get('/', (_request, response) => response.send(shell(token)))
    .get('/api/cluster', (request, response) => {
      const { body, tag, takenAt } = latest();
      response.set({ ETag: tag, Age: String(Math.floor((Date.now() - takenAt) / 1000)) });
      // express would ignore the tag, since a browser adds `no-cache` to a request that bypasses its own cache.
      if (request.get('If-None-Match') === tag) response.status(304).end();
      else response.type('json').send(body);
    })
    .get('/api/node', ({ query }, response) => {
      const reading = source.read();
      if (reading.kind !== 'reading') throw new UserError('the cluster has not been read yet');
      response.json(podsOn(nameIn(query, 'name'), reading));
    })
    .get('/api/explain', async ({ query }, response) => {
      const uid = query.uid ? nameIn(query, 'uid') : undefined;
      response.json(await source.explain({ namespace: nameIn(query, 'namespace'), name: nameIn(query, 'name'), uid }));
    })
    .use(express.static(bundle, { cacheControl: false, index: false, redirect: false }))
    .use((_request, response) => response.status(404).type('text').send('There is no such page.'))
    .use(sendError);
}

const sendError: ErrorRequestHandler = (error: unknown, _request, response, next) => {
  const status = error instanceof UserError ? 400 : hasCode(error, 401, 403) ? 403 : 500;
  if (response.headersSent) next(error);
  else response.status(status).type('text').send(messageOf(error));
};

/** A name becomes part of a path on the API server, so it must be no more than a name. */
function nameIn(query: Readonly<Record<string, unknown>>, key: string): string {
  const value = query[key];
  if (typeof value === 'string' && NAME.test(value)) return value;
  throw new UserError(`${key}: expected the name of a Kubernetes object`);
}

interface Taken {
  readonly body: Buffer;
  readonly tag: string;
  readonly takenAt: number;
}

/** Nothing is computed while no page asks, and several pages share the work. */
function throttled(source: Source): () => Taken {
  let last: Taken | undefined;
  let restUntil = 0;
  return () => {
    const started = performance.now();
    if (last && started < restUntil) return last;
    const [reading, takenAt] = [source.read(), Date.now()];
    const found = reading.kind === 'reading' ? pictureOf(reading, takenAt) : reading;
    const body = Buffer.from(JSON.stringify({ ...found, server: source.server } satisfies ClusterReply));
    last = { body, tag: `"${createHash('sha256').update(body).digest('base64url')}"`, takenAt };
    restUntil = performance.now() + REST_FACTOR * (performance.now() - started);
    return last;
  };
}

function shell(token: string): string {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Berth</title>
<link rel="icon" href="icon.svg?token=${token}">
<link rel="stylesheet" href="main.css?token=${token}">
<script type="module" src="main.js?token=${token}"></script>
<body><noscript>This page needs JavaScript. In a terminal, berth status shows the same.</noscript></body>
</html>`;
}
