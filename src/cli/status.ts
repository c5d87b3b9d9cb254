import { setMaxListeners } from 'node:events';
import { toJson } from '../api/text.js';
import { REFRESH_MS } from '../api/timing.js';
import type { Listing } from '../kube/listing.js';
import { pause } from '../kube/reflector.js';
import { viewOf } from '../planner/view.js';
import { PLUGINS } from '../plugins/registry.js';
import { statusJson, statusOf, statusText, type Status } from '../report/status.js';
import { ask, print, type AskOptions } from './asking.js';

export interface StatusOptions extends AskOptions {
  readonly allNamespaces?: boolean;
  readonly watch?: boolean;
}

const CLEAR_SCREEN = '\x1b[H\x1b[2J';

export function status(options: StatusOptions): Promise<void> {
  return ask(options, PLUGINS, async (session) => {
    const { config, listing, notes } = await session.look();
    const namespace = options.allNamespaces ? undefined : session.namespace;
    const current = (): Status => {
      const found = statusOf(viewOf({ cluster: listing.cluster, config, plugins: PLUGINS }, Date.now()), {
        gaps: listing.gaps,
        namespace,
      });
      const stale = listing.fault === undefined ? [] : [`This may be out of date: ${listing.fault}`];
      return { ...found, notes: [...notes, ...found.notes, ...stale] };
    };
    const json = options.output === 'json';
    const render = (report: Status): string =>
      json ? toJson(statusJson(report), options.watch ? undefined : 2) : statusText(report);
    if (options.watch) await watch(listing, current, render, json);
    else print(render(current()));
  });
}

/** A terminal is redrawn, so that waiting times advance. A pipe gets a report only when something has changed. */
async function watch(
  listing: Listing,
  current: () => Status,
  render: (report: Status) => string,
  json: boolean,
): Promise<void> {
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const stop = (): void => {
    stopping.abort();
  };
  process.once('SIGINT', stop).once('SIGTERM', stop);
  const following = listing.follow(signal);
  let last: string | undefined;
  while (!signal.aborted) {
    const report = current();
    // An estimate can move with the clock alone.
    const content = JSON.stringify(statusJson(report), (key, value: unknown) =>
      key === 'estimatedStart' ? undefined : value,
    );
    if (process.stdout.isTTY && !json) print(CLEAR_SCREEN + render(report));
    else if (content !== last) print((json || last === undefined ? '' : '\n---\n\n') + render(report));
    last = content;
    await pause(REFRESH_MS, signal);
  }
  await following;
}
