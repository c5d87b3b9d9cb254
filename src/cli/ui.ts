import { randomBytes } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import type { AddressInfo } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { messageOf, UserError } from '../api/errors.js';
import { UI } from '../api/timing.js';
import { close, isLoopback, listen, parseAddress } from '../extender/listen.js';
import { ApiError, hasCode } from '../kube/api.js';
import { readElections } from '../kube/listing.js';
import { pause } from '../kube/reflector.js';
import { PLUGINS } from '../plugins/registry.js';
import { EVICTIONS } from '../report/endings.js';
import { MAY_BE_DOWN, runningSettings } from '../report/settings.js';
import { gapNotes, seesAllNodesAndPods } from '../report/sight.js';
import { uiApp, type Source } from '../ui/app.js';
import { PodEvents } from '../ui/events.js';
import { PAIR_FAILED } from '../ui/history.js';
import type { ExplainReply, PodRef } from '../ui/protocol.js';
import { BerthPulse, ServerPulse } from '../ui/pulse.js';
import { ask, print, type AskOptions, type Session } from './asking.js';
import { investigate } from './explain.js';

export interface UiOptions extends Omit<AskOptions, 'output'> {
  readonly listen: string;
}

const NO_PULSE = "You may not read Berth's own Lease, so the page may not notice if Berth stops.";

export function ui(options: UiOptions): Promise<void> {
  const stopping = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, stopping.abort.bind(stopping));
  return serveUi(options, stopping.signal, (url) => {
    print(`${url}\nWhoever has this address sees what you may see. Press Ctrl-C to stop.`);
  });
}

/** Serves the page until the signal is aborted. */
export async function serveUi(options: UiOptions, signal: AbortSignal, announce: (url: string) => void): Promise<void> {
  const address = parseAddress('--listen', options.listen);
  if (!isLoopback(address.host))
    throw new UserError(
      '--listen: the page uses your credentials, so it is served only on loopback, such as 127.0.0.1:8080',
    );
  await ask({ ...options, output: 'text' }, PLUGINS, async (session) => {
    const token = randomBytes(24).toString('base64url');
    const source = new LiveSource(session, options);
    const server = await listen(uiApp(source, token), address);
    const { address: host, family, port } = server.address() as AddressInfo;
    announce(`http://${family === 'IPv6' ? `[${host}]` : host}:${port}/?token=${token}`);
    // A list that is under way ends when `ask` closes the connections.
    await Promise.race([source.run(signal), once(signal, 'abort')]).finally(() => close(server, 0));
  });
}

/** Follows the cluster through any failure of the API server, and knows what it cannot show. */
class LiveSource implements Source {
  readonly server: string;
  read: Source['read'] = () => ({ kind: 'loading' });
  private seen: Awaited<ReturnType<Session['look']>> | undefined;

  constructor(
    private readonly session: Session,
    private readonly options: UiOptions,
  ) {
    this.server = session.server.host;
  }

  explain({ namespace, ...pod }: PodRef): Promise<ExplainReply> {
    const { session, seen } = this;
    if (!seen) throw new UserError('the cluster has not been read yet');
    return investigate(pod, { ...session, namespace, look: () => Promise.resolve(seen) }, PLUGINS);
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.follow(signal);
      } catch (error) {
        if (!(error instanceof ApiError || error instanceof UserError)) throw error;
        const kind = error instanceof UserError || hasCode(error, 401, 403) ? 'forbidden' : 'unreachable';
        const message = messageOf(error);
        this.read = () => ({ kind, message });
        await pause(UI.retryMs, signal);
      }
    }
  }

  /** Returns when Berth's config has changed, because pods and nodes must then be read anew. */
  private async follow(signal: AbortSignal): Promise<void> {
    const { api, namespace } = this.session;
    const [seen, events] = await Promise.all([this.session.look(), PodEvents.open(api, namespace)]);
    const { config, listing } = seen;
    const { cluster, gaps } = listing;
    const [server, berth] = [new ServerPulse(), new BerthPulse()];
    /** Whether the config is still the same. */
    const readLease = async (): Promise<boolean> => {
      const leases = await readElections(api, config.schedulerName, namespace, this.options.berthNamespace);
      berth.observe(leases, config.schedulerName, Date.now());
      const isGiven = this.options.config !== undefined;
      const settings = isGiven ? undefined : runningSettings(leases, config.schedulerName, PLUGINS, Date.now());
      const notes = [
        // The pulse knows better.
        ...(settings?.notes.filter((note) => !note.startsWith(MAY_BE_DOWN)) ?? []),
        ...gapNotes(gaps, namespace),
        ...(berth.runs === undefined ? [NO_PULSE] : []),
      ];
      this.seen = { ...seen, notes };
      return !settings || isDeepStrictEqual(settings.config, config);
    };
    await readLease();
    this.read = () => ({
      kind: 'reading',
      cluster,
      config,
      plugins: PLUGINS,
      gaps,
      notes: this.seen?.notes ?? [],
      events: events?.all ?? null,
      berthRuns: berth.runs,
      fault: server.fault ?? listing.fault ?? events?.fault ?? null,
    });
    const outdated = new AbortController();
    const watching = AbortSignal.any([signal, outdated.signal]);
    setMaxListeners(0, watching);
    const reasons = [...EVICTIONS, PAIR_FAILED, ...(seesAllNodesAndPods(gaps) ? [] : ['Gated'])];
    const following = Promise.all([
      listing.follow(watching),
      events?.follow(reasons, watching),
      server.run(api, watching),
    ]);
    for (;;) {
      await pause(UI.leaseMs, watching);
      if (watching.aborted) break;
      // An outage shows as the fault of the pulse.
      if (!(await readLease().catch(() => true))) outdated.abort();
    }
    await following;
  }
}
