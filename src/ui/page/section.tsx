// A titled list that draws one page of its rows, so that its cost does not grow with the cluster.
import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { number } from './parts.js';
import { go, pageKey, param } from './route.js';

interface SectionProps<Row> {
  readonly id: string;
  readonly title: string;
  /** Those that pass the filters. */
  readonly rows: readonly Row[];
  readonly total: number;
  readonly pageSize: number;
  /** What to say when there are no rows at all. */
  readonly empty: string;
  readonly tools?: ComponentChildren;
  readonly lead?: ComponentChildren;
  readonly children: (page: readonly Row[]) => ComponentChildren;
}

export function Section<Row>(props: SectionProps<Row>): VNode {
  const { id, title, rows, total, pageSize, empty, tools, lead, children } = props;
  const last = Math.max(1, Math.ceil(rows.length / pageSize));
  const page = Math.min(last, Math.max(1, Number.parseInt(param(pageKey(id))) || 1));
  const [start, end] = [(page - 1) * pageSize, Math.min(rows.length, page * pageSize)];
  const [section, isTurning] = [useRef<HTMLElement>(null), useRef(false)];
  // A shorter page would leave the section above the window.
  useLayoutEffect(() => {
    if (isTurning.current) section.current?.scrollIntoView({ block: 'nearest' });
    isTurning.current = false;
  }, [page]);
  // A disabled button would drop the keyboard's focus.
  const turn = (label: string, sign: string, to: number): VNode => (
    <button
      aria-label={label}
      aria-disabled={to === page}
      onClick={() => {
        isTurning.current = to !== page;
        if (to !== page) go({ [pageKey(id)]: to === 1 ? '' : String(to) });
      }}
    >
      {sign}
    </button>
  );
  return (
    <section ref={section} id={id} aria-labelledby={`${id}-title`} tabIndex={-1}>
      <header>
        <h2 id={`${id}-title`}>{title}</h2>
        {total > 0 && (
          <span class="count">
            {rows.length < total ? `${number(rows.length)} of ${number(total)}` : number(total)}
          </span>
        )}
        {tools}
      </header>
      {lead}
      {rows.length > 0 && children(rows.slice(start, end))}
      {rows.length === 0 && <p class="empty">{total > 0 ? 'Nothing here matches the filters.' : empty}</p>}
      {last > 1 && (
        <nav class="pager" aria-label={`Pages of ${title}`}>
          <span>{`${number(start + 1)}–${number(end)} of ${number(rows.length)}`}</span>
          {turn('First page', '«', 1)}
          {turn('Previous page', '‹', Math.max(1, page - 1))}
          {turn('Next page', '›', Math.min(last, page + 1))}
          {turn('Last page', '»', last)}
        </nav>
      )}
    </section>
  );
}
