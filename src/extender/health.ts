import express, { type Express } from 'express';
import type { Metrics } from '../telemetry/metrics.js';

/** What may be reached from outside the pod. `unready` gives the reason, if there is one. */
export function healthApp(metrics: Metrics, unready: () => string | undefined): Express {
  return express()
    .disable('x-powered-by')
    .disable('etag')
    .get('/healthz', (_request, response) => {
      response.type('text').send('ok\n');
    })
    .get('/readyz', (_request, response) => {
      const reason = unready();
      response
        .status(reason === undefined ? 200 : 503)
        .type('text')
        .send(`${reason ?? 'ok'}\n`);
    })
    .get('/metrics', async (_request, response) => {
      response.type(metrics.registry.contentType).send(await metrics.render());
    });
}
