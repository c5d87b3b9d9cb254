// Who may ask. The server answers with the caller's credentials, so other users of the machine and other web sites may not.
import { timingSafeEqual } from 'node:crypto';
import type { Request, RequestHandler } from 'express';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // No script may turn a string into markup.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

const HEADERS = {
  'Content-Security-Policy': POLICY.join('; '),
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Resource-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
  // The address holds the token.
  'Referrer-Policy': 'no-referrer',
  'Cache-Control': 'no-store',
};

/** Any other name could be a web site's own, pointed at this machine. Any port will do, so that a tunnel works. */
const LOOPBACK_HOST = /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/;

/** The token is in each URL and not in a cookie, which a browser would also send to every other port of the host. */
export function guard(token: string): RequestHandler {
  return (request, response, next) => {
    response.set(HEADERS);
    const refusal = refusalOf(request, token);
    if (refusal) response.status(refusal[0]).type('text').send(refusal[1]);
    else next();
  };
}

function refusalOf({ headers, method, query }: Request, token: string): [status: number, words: string] | undefined {
  const { host = '', origin } = headers;
  if (!LOOPBACK_HOST.test(host)) return [403, 'berth ui answers only to a loopback address or localhost.'];
  if (origin !== undefined && origin !== `http://${host}`) return [403, 'berth ui answers only its own page.'];
  const [given, wanted] = [Buffer.from(typeof query.token === 'string' ? query.token : ''), Buffer.from(token)];
  if (given.length !== wanted.length || !timingSafeEqual(given, wanted))
    return [401, 'The token is missing or old. Open the address that berth ui printed; each start makes a new one.'];
  return method === 'GET' || method === 'HEAD' ? undefined : [405, 'berth ui only reads.'];
}
