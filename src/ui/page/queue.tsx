// The queue as a timeline: the wait so far to the left of now, and the estimated start to the right.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { age, printable } from '../../api/text.js';
import type { QueueEntry, Status } from '../protocol.js';
import { matching } from './filter.js';
import { Age, Namespace, number, percent, PodLink, tint } from './parts.js';
import { param } from './route.js';
import { Section } from './section.js';

const PAGE_SIZE = 15;
const MINUTE = 60_000;
/** Each side of the axis ends at a round time, so that it does not move every second. */
const SPANS = [1, 2, 5, 10, 20, 30, 60, 120, 240, 480, 720].map((minutes) => minutes * MINUTE);
const DAY = 1440 * MINUTE;

interface Axis {
  readonly now: number;
  readonly past: number;
  readonly future: number;
}

function spanOf(lengths: readonly number[]): number {
  const longest = Math.max(0, ...lengths);
  return SPANS.find((span) => span >= longest) ?? Math.ceil(longest / DAY) * DAY;
}

/** An estimate is not good to the second. */
function roughly(left: number): string {
  if (left < 1000) return 'now';
  return `in ${age(left < MINUTE ? left : Math.round(left / MINUTE) * MINUTE)}`;
}

export function Queue({ status, now }: { status: Status; now: number }): VNode {
  const { queue } = status;
  const rows = useMemo(() => matching(queue), [queue, param('q'), param('namespace')]);
  return (
    <Section
      id="queue"
      title="GPU queue"
      rows={rows}
      total={queue.length}
      pageSize={PAGE_SIZE}
      empty="No job waits for a GPU slot."
    >
      {(page) => {
        const past = spanOf(page.map(({ since }) => now - Date.parse(since)));
        const future = spanOf(
          page.map(({ estimatedStart }) => (estimatedStart ? Date.parse(estimatedStart) - now : 0)),
        );
        return (
          <>
            <div class="entry axis" aria-hidden="true">
              <span class="position">#</span>
              <span class="who">Job</span>
              <span class="past">
                <span>{age(past)} ago</span>
                <b>now</b>
              </span>
              <span class="future">in {age(future)}</span>
              <span class="when">Estimated start</span>
            </div>
            <ol class="timeline">
              {page.map((entry) => (
                <Entry key={`${entry.namespace}/${entry.name}`} entry={entry} axis={{ now, past, future }} />
              ))}
            </ol>
          </>
        );
      }}
    </Section>
  );
}

function Entry({ entry, axis: { now, past, future } }: { entry: QueueEntry; axis: Axis }): VNode {
  const { position, namespace, name, priority, gated, since, estimatedStart, message } = entry;
  const left = estimatedStart ? Date.parse(estimatedStart) - now : undefined;
  return (
    <li class="entry" style={tint(namespace)}>
      <span class="position">{position === null ? '–' : number(position)}</span>
      <div class="who">
        <div>
          <PodLink namespace={namespace} name={name} />
          {entry.with.length > 0 && <span class="badge">with {number(entry.with.length)} more</span>}
          {priority !== 0 && <span class="badge">priority {number(priority)}</span>}
          {gated && <span class="badge">gated</span>}
        </div>
        <p title={printable(message ?? '')}>
          <Namespace name={namespace} /> {printable(message ?? '')}
        </p>
      </div>
      <span class="past">
        <span class="bar" style={{ width: percent(now - Date.parse(since), past) }} />
      </span>
      <span class="future">{left !== undefined && <span class="bar" style={{ width: percent(left, future) }} />}</span>
      <div class="when">
        {left === undefined ? <span class="unknown">unknown</span> : <b>{roughly(left)}</b>}
        <p>
          waited <Age time={since} now={now} />
        </p>
      </div>
    </li>
  );
}
