// What each namespace holds of the GPU slots, against its fair share.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { count } from '../../api/text.js';
import type { Share } from '../protocol.js';
import { matching } from './filter.js';
import { listed, Namespace, number, percent, tint } from './parts.js';
import { param } from './route.js';
import { Section } from './section.js';

const PAGE_SIZE = 12;

export function Shares({ shares }: { shares: readonly Share[] }): VNode {
  const rows = useMemo(() => matching(shares), [shares, param('q'), param('namespace')]);
  // All bars have one scale, so that they can be compared.
  const most = shares.reduce((top, { held, share }) => Math.max(top, held, share ?? 0), 0);
  return (
    <Section
      id="shares"
      title="Shares"
      rows={rows}
      total={shares.length}
      pageSize={PAGE_SIZE}
      empty="No namespace holds a GPU slot, or waits for one."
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

function Bar({
  row: { namespace, held, share, weight, maxSlots, waiting },
  most,
}: {
  row: Share;
  most: number;
}): VNode {
  // Weights count only under the fair order, and only then is there a share.
  const facts = [
    share !== null && `share ${number(share)} at weight ${weight}`,
    maxSlots !== null && `at most ${number(maxSlots)}`,
    `${number(waiting)} waiting`,
  ];
  return (
    <li class="share" style={tint(namespace)}>
      <div>
        <Namespace name={namespace} />
        <b>holds {count(held, 'slot')}</b>
      </div>
      <span class="meter">
        <span style={{ width: percent(held, most) }} />
        {share !== null && <i title="Its share" style={{ left: percent(share, most) }} />}
      </span>
      <p>{listed(facts)}</p>
    </li>
  );
}
