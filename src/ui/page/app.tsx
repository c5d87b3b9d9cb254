import type { VNode } from 'preact';
import { printable } from '../../api/text.js';
import type { ClusterReply, Picture } from '../protocol.js';
import { Detail } from './detail.js';
import { Nodes } from './nodes.js';
import { usePoll, type Polled } from './poll.js';
import { Queue } from './queue.js';
import { param, useRoute } from './route.js';
import { Shares } from './shares.js';
import { Tables } from './tables.js';
import { Filters, Totals } from './toolbar.js';

const PAUSE_MS = 1000;
/** A very large cluster takes the server long to draw. Past this age, the page no longer calls its picture live. */
const LIVE_MS = 5000;

interface Health {
  readonly tone: '' | 'good' | 'warn' | 'bad';
  readonly label: string;
  readonly problem?: string;
}

function healthOf({ value, error, asOf }: Polled<ClusterReply>): Health {
  const time = new Date(asOf).toLocaleTimeString();
  if (error !== undefined) {
    return value?.kind === 'picture'
      ? { tone: 'bad', label: 'Out of date', problem: `${error} This is how things stood at ${time}.` }
      : { tone: 'bad', label: 'Not connected', problem: error };
  }
  if (!value || value.kind === 'loading') return { tone: '', label: 'Loading' };
  if (value.kind !== 'picture') {
    const label = value.kind === 'forbidden' ? 'Forbidden' : 'Not connected';
    return { tone: 'bad', label, problem: `berth ui keeps trying, but ${value.message}` };
  }
  if (value.fault !== null)
    return { tone: 'bad', label: 'Out of date', problem: `The cluster is not being followed: ${value.fault}` };
  return Date.now() - asOf > LIVE_MS ? { tone: 'warn', label: `As of ${time}` } : { tone: 'good', label: 'Live' };
}

export function App(): VNode {
  useRoute();
  const polled = usePoll<ClusterReply>('cluster', {}, PAUSE_MS);
  const { tone, label, problem } = healthOf(polled);
  const picture = polled.value?.kind === 'picture' ? polled.value : undefined;
  return (
    <>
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
        {problem !== undefined && (
          <p class="banner bad" role="alert">
            <b>{label}.</b> {printable(problem)}
          </p>
        )}
      </header>
      <main>
        {picture && <Cluster picture={picture} now={polled.asOf} />}
        {!picture && problem === undefined && <p class="empty">Reading the cluster…</p>}
      </main>
      {picture && <Detail queue={picture.status.queue} />}
    </>
  );
}

function Cluster({ picture, now }: { picture: Picture; now: number }): VNode {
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
      <Nodes picture={picture} />
      <Queue status={picture.status} now={now} />
      <Shares shares={picture.status.shares} />
      <Tables picture={picture} now={now} />
    </>
  );
}
