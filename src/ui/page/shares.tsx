// What each namespace holds of the GPUs, against its guarantee and its fair share.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { age, count } from '../../api/text.js';
import type { Share } from '../protocol.js';
import { matching } from './filter.js';
import { listed, Namespace, number, percent, tint } from './parts.js';
import { param } from './route.js';
import { Section } from './section.js';

const PAGE_SIZE = 12;

export function Shares({ shares }: { shares: readonly Share[] }): VNode {
  const rows = useMemo(() => matching(shares), [shares, param('q'), param('namespace')]);
  // All bars have one scale, so that they can be compared.
  const most = shares.reduce((top, { held, share, guarantee }) => Math.max(top, held, guarantee, share ?? 0), 0);
  return (
    <Section
      id="shares"
      title="Shares"
      rows={rows}
      total={shares.length}
      pageSize={PAGE_SIZE}
      empty="No namespace holds a GPU, or waits for one."
    >
      {(page) => (
        <ul class="shares">
          {page.map((row) => (
            <Bar key={row.namespace} row={row} most={most} />
          ))}
        </ul>
      )}
    </Section>
  );
}

function Bar({ row, most }: { row: Share; most: number }): VNode {
  const { namespace, held, share, weight, guarantee, maxGpus, maxSlots, maxRuntimeSeconds, waitingGpus } = row;
  // Weights count only under the fair order, and only then is there a share.
  const facts = [
    share !== null && `share ${number(share)} at weight ${weight}`,
    guarantee > 0 && `guaranteed ${number(guarantee)}`,
    maxGpus !== null && (maxGpus > 0 ? `at most ${number(maxGpus)}` : 'paused'),
    maxSlots !== null && `at most ${count(maxSlots, 'slot')}`,
    maxRuntimeSeconds !== null && `turns of ${age(maxRuntimeSeconds * 1000)}`,
    `waits for ${number(waitingGpus)}`,
  ];
  return (
    <li class="share" style={tint(namespace)}>
      <div>
        <Namespace name={namespace} />
        <b>holds {count(held, 'GPU')}</b>
      </div>
      <span class="meter">
        <span style={{ width: percent(held, most) }} />
        {guarantee > 0 && <i class="guarantee" title="Its guarantee" style={{ width: percent(guarantee, most) }} />}
        {share !== null && <i title="Its share" style={{ left: percent(share, most) }} />}
      </span>
      <p>{listed(facts)}</p>
    </li>
  );
}
