import type { VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import { printable } from '../../api/text.js';
import type { ClusterReply, Picture } from '../protocol.js';
import { Detail } from './detail.js';
import { HealthContext, healthOf, Problem } from './health.js';
import { Nodes } from './nodes.js';
import { usePoll } from './poll.js';
import { Queue } from './queue.js';
import { param, useRoute } from './route.js';
import { Shares } from './shares.js';
import { Tables } from './tables.js';
import { Filters, Totals } from './toolbar.js';

const PAUSE_MS = 1000;

export function App(): VNode {
  useRoute();
  const polled = usePoll<ClusterReply>('cluster', {}, PAUSE_MS);
  const health = healthOf(polled);
  const { tone, label, problem } = health;
  const picture = polled.value?.kind === 'picture' ? polled.value : undefined;
  return (
    <HealthContext.Provider value={health}>
      <header class="top">
        <div class="masthead">
          <h1>
            <img src={`icon.svg?token=${param('token')}`} alt="" />
            Berth
          </h1>
          <span class="server">{polled.value?.server}</span>
          <span class={`badge health ${tone}`} role="status">
            {label}
          </span>
          {picture && <Filters picture={picture} />}
        </div>
        <Problem />
      </header>
      <main>
        {picture && <Cluster picture={picture} now={polled.asOf} />}
        {!picture && problem === undefined && <p class="empty">Reading the cluster…</p>}
      </main>
      {picture && <Detail picture={picture} />}
    </HealthContext.Provider>
  );
}

function Cluster({ picture, now }: { picture: Picture; now: number }): VNode {
  // The browser looked for the address's section before there was one.
  useLayoutEffect(() => document.getElementById(location.hash.slice(1))?.scrollIntoView(), []);
  return (
    <>
      {picture.status.notes.length > 0 && (
        <ul class="banner" aria-label="Notes">
          {picture.status.notes.map((note) => (
            <li>{printable(note)}</li>
          ))}
        </ul>
      )}
      <Totals picture={picture} />
      <Nodes picture={picture} now={now} />
      <Queue picture={picture} now={now} />
      <Shares shares={picture.status.shares} />
      <Tables picture={picture} now={now} />
    </>
  );
}
