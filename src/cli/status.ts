import { setMaxListeners } from 'node:events';
import { pause } from '../kube/reflector.js';
import type { Snapshot } from '../kube/listing.js';
import { statusText } from '../report/status-text.js';
import { statusOf, type Status } from '../report/status.js';
import { toJson } from '../report/text.js';
import { viewOf } from '../framework/view.js';
import { ask, print, type AskOptions } from './asking.js';

export interface StatusOptions extends AskOptions {
  readonly allNamespaces?: boolean;
  readonly watch?: boolean;
}

const REFRESH_MS = 1000;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

export function status(options: StatusOptions): Promise<void> {
  return ask(options, async (session) => {
    const { config, snapshot, notes } = await session.look();
    const namespace = options.allNamespaces ? undefined : session.namespace;
    const current = (): Status => {
      const found = statusOf(viewOf(snapshot.cluster, config, Date.now()), snapshot.gaps, namespace);
      const stale = snapshot.fault === undefined ? [] : [`This may be out of date: ${snapshot.fault}`];
      return { ...found, notes: [...notes, ...found.notes, ...stale] };
    };
    const json = options.output === 'json';
    const render = (report: Status): string =>
      json ? toJson(report, options.watch ? undefined : 2) : statusText(report, namespace, Date.now());
    if (options.watch) await watch(snapshot, current, render, json);
    else print(render(current()));
  });
}

/** A terminal is redrawn, so that waiting times advance. A pipe gets a report only when something has changed. */
async function watch(
  snapshot: Snapshot,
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
  const following = snapshot.follow(signal);
  let last: string | undefined;
  while (!signal.aborted) {
    const report = current();
    const content = JSON.stringify(report);
    if (process.stdout.isTTY && !json) print(CLEAR_SCREEN + render(report));
    else if (content !== last) print((json || last === undefined ? '' : '\n---\n\n') + render(report));
    last = content;
    await pause(REFRESH_MS, signal);
  }
  await following;
}
