import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { messageOf } from '../api/errors.js';
import { ExpectedError } from '../api/failures.js';
import { API } from '../api/timing.js';
import type { Credentials } from './credentials.js';
import { Pauses } from './pauses.js';
import { Transport, type Call } from './transport.js';

const PAGE_SIZE = 500;

export type Query = Readonly<Record<string, string | undefined>>;

interface Status {
  readonly message?: string;
  readonly details?: { readonly causes?: readonly { readonly reason?: string; readonly message?: string }[] };
}

/** A failed request. Code 0 means that no reply came, so a write may or may not have happened. */
export class ApiError extends ExpectedError {
  /** Until this time of `performance.now()`, the same call is not sent and fails with this error again. */
  retryAt = 0;

  constructor(
    readonly code: number,
    message: string,
    readonly causes: readonly string[] = [],
  ) {
    super(message);
  }
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/**
 * Whether the caller lacks a right, as opposed to admission refusing one object. Only the text tells the two apart.
 * A server that is starting says this to everyone, so it proves nothing about the request.
 */
export function lacksRight(error: unknown): boolean {
  return hasCode(error, 403) && /User "[^"]*" cannot /.test(error.message);
}

export type ReplyObserver = (method: string, path: string, code: number) => void;

export type CallOptions = Partial<Pick<Call, 'timeoutMs' | 'urgent' | 'signal' | 'contentType'>>;

interface Page {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: unknown[] | null;
}

/** The API server as plain JSON. It never retries: only the caller knows whether that is safe. */
export class Api {
  private readonly transport: Transport;
  private readonly pauses = new Pauses();

  constructor(
    credentials: Credentials,
    private readonly observe?: ReplyObserver,
  ) {
    this.transport = new Transport(credentials);
  }

  async request<T>(method: string, path: string, body?: unknown, options: CallOptions = {}): Promise<T> {
    const json = body === undefined ? undefined : JSON.stringify(body);
    const response = await this.open({ method, path, body: json, timeoutMs: API.requestMs, ...options });
    try {
      return JSON.parse(await text(response)) as T;
    } catch (error) {
      throw new ApiError(0, `the API server's reply was cut short: ${messageOf(error)}`);
    }
  }

  /** The object, or undefined if there is none. */
  async find<T>(path: string, options?: CallOptions): Promise<T | undefined> {
    try {
      return await this.request<T>('GET', path, undefined, options);
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      throw error;
    }
  }

  create<T>(path: string, body: unknown): Promise<T> {
    return this.request('POST', path, body);
  }

  replace<T>(path: string, body: unknown): Promise<T> {
    return this.request('PUT', path, body);
  }

  /** A strategic merge patch. A `metadata.uid` or `metadata.resourceVersion` in it is a precondition. */
  patch<T>(path: string, body: unknown): Promise<T> {
    return this.request('PATCH', path, body, { contentType: 'application/strategic-merge-patch+json' });
  }

  async delete(path: string, deleteOptions: object = {}): Promise<void> {
    await this.request('DELETE', path, deleteOptions);
  }

  /** Hands over one page at a time, so that the whole list is never in memory. Returns its resourceVersion. */
  async listPages(path: string, query: Query, take: (items: unknown[]) => void, signal?: AbortSignal): Promise<string> {
    // A variable in the loop would keep each page alive until the next has been parsed, and so move it to the old heap.
    const handOver = ({ items, metadata }: Page): Page['metadata'] => {
      take(items ?? []);
      return metadata;
    };
    for (let token: string | undefined; ;) {
      const url = withQuery(path, { ...query, limit: String(PAGE_SIZE), continue: token });
      const end = await this.request<Page>('GET', url, undefined, { timeoutMs: API.pageMs, signal }).then(handOver);
      token = end.continue;
      if (!token) return end.resourceVersion;
    }
  }

  async list<T>(path: string, query: Query = {}): Promise<T[]> {
    const all: T[] = [];
    await this.listPages(path, query, (items) => all.push(...(items as T[])));
    return all;
  }

  /** A response whose status is a success and whose body is unread. While a Retry-After runs, it fails as the last call did. */
  async open(call: Call): Promise<IncomingMessage> {
    const paused = this.pauses.answerFor(call);
    if (paused) throw paused;
    let response: IncomingMessage;
    try {
      response = await this.transport.send(call);
    } catch (error) {
      if (!call.signal?.aborted) this.observe?.(call.method, call.path, 0);
      throw new ApiError(0, `cannot reach the API server: ${messageOf(error)}`);
    }
    const code = response.statusCode ?? 0;
    this.observe?.(call.method, call.path, code);
    if (code < 300) return response;
    const status = statusOf(await text(response).catch(() => ''));
    const causes = status.details?.causes ?? [];
    const error = new ApiError(
      code,
      status.message || `the API server answered ${code}`,
      causes.map((cause) => cause.message ?? ''),
    );
    if (code === 429) {
      const byBudget = causes.some(({ reason }) => reason === 'DisruptionBudget');
      error.retryAt = this.pauses.start(call, error, response.headers['retry-after'] ?? '', byBudget);
    }
    throw error;
  }

  close(): void {
    this.transport.close();
  }
}

export function withQuery(path: string, query: Query): string {
  const entries = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return entries.length === 0 ? path : `${path}?${new URLSearchParams(entries).toString()}`;
}

function statusOf(body: string): Status {
  try {
    return (JSON.parse(body) as Status | null) ?? {};
  } catch {
    return { message: body.slice(0, 200).trim() };
  }
}
