// The queue as a timeline: the wait so far to the left of now, and the estimated start to the right.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { age, count } from '../../api/text.js';
import type { Picture, QueueEntry, Reservation } from '../protocol.js';
import { hasPod, matching } from './filter.js';
import { useHealth } from './health.js';
import { Age, Fix, MINUTE, Namespace, number, percent, PodLink, roughly, tint, useTimeLeft, Words } from './parts.js';
import { param } from './route.js';
import { Section } from './section.js';

const PAGE_SIZE = 15;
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

export function Queue({ picture: { status, noEstimate }, now }: { picture: Picture; now: number }): VNode {
  const { queue, reservations } = status;
  const isLive = useHealth().problem === undefined;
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
        const kept = page.map((entry) => reservations.find((reservation) => hasPod(entry, reservation)));
        const times = [...page.map(({ estimatedStart }) => estimatedStart), ...kept.map((each) => each?.due)];
        const future = spanOf(times.map((time) => (time ? Date.parse(time) - now : 0)));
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
              {page.map((entry, index) => (
                <Entry
                  key={`${entry.namespace}/${entry.name}`}
                  entry={entry}
                  kept={kept[index]}
                  axis={{ now, past, future }}
                />
              ))}
            </ol>
            <p class="legend marks" aria-hidden="true">
              <span class="waited">Waited</span>
              <span class="start">Estimated start</span>
              {kept.some((each) => each?.due) && <span class="latest">Reserved to start by</span>}
            </p>
            {isLive && noEstimate && page.some(({ estimatedStart }) => !estimatedStart) && (
              <div class="why-unknown">
                <b>Why unknown?</b> For <PodLink {...noEstimate} />, the first without an estimate:{' '}
                <Words text={noEstimate.message} />
                <Fix {...noEstimate} />
              </div>
            )}
          </>
        );
      }}
    </Section>
  );
}

interface EntryProps {
  readonly entry: QueueEntry;
  readonly kept: Reservation | undefined;
  readonly axis: Axis;
}

function Entry({ entry, kept, axis: { now, past, future } }: EntryProps): VNode {
  const { position, namespace, name, gpus, priority, expedited, gated, since, estimatedStart, message } = entry;
  const left = useTimeLeft(estimatedStart, now);
  return (
    <li class="entry" style={tint(namespace)}>
      <span class="position">{position === null ? '–' : number(position)}</span>
      <div class="who">
        <div>
          <PodLink namespace={namespace} name={name} />
          {entry.with.length > 0 && <span class="badge">with {number(entry.with.length)} more</span>}
          {gpus > 1 && <span class="badge">{count(gpus, 'GPU')}</span>}
          {expedited && <span class="badge good">expedited</span>}
          {kept && <span class="badge kept">{`${kept.keptSlots} of ${count(kept.slots, 'slot')} kept`}</span>}
          {priority !== 0 && <span class="badge">priority {number(priority)}</span>}
          {gated && <span class="badge">gated</span>}
        </div>
        <p>
          <Namespace name={namespace} /> <Words text={message} />
        </p>
      </div>
      <span class="past">
        <span class="bar" style={{ width: percent(now - Date.parse(since), past) }} />
      </span>
      <span class="future">
        {left !== undefined && <span class="bar" style={{ width: percent(left, future) }} />}
        {kept?.due && <span class="due" style={{ left: percent(Date.parse(kept.due) - now, future) }} />}
      </span>
      <div class="when">
        {left === undefined ? (
          <PodLink namespace={namespace} name={name}>
            unknown
          </PodLink>
        ) : (
          <b>{roughly(left)}</b>
        )}
        <p>
          waited <Age time={since} now={now} />
        </p>
      </div>
    </li>
  );
}
