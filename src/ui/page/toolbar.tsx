// The search, the choice of namespace, and the totals that lead to each section.
import type { VNode } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import type { Picture } from '../protocol.js';
import { isFiltered } from './filter.js';
import { useHealth } from './health.js';
import { number } from './parts.js';
import { filterBy, param } from './route.js';

function namespacesOf({ status, pods, evictions }: Picture): Set<string> {
  // Every namespace that holds a slot has a share.
  const lists = [pods, status.shares, status.pairs, evictions ?? []];
  return new Set(lists.flatMap((rows) => rows.map(({ namespace }) => namespace)));
}

export function Filters({ picture }: { picture: Picture }): VNode {
  const namespaces = useMemo(() => namespacesOf(picture), [picture]);
  const search = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusSearch = (event: KeyboardEvent): void => {
      if (event.key !== '/' || event.target === search.current) return;
      event.preventDefault();
      search.current?.focus();
    };
    addEventListener('keydown', focusSearch);
    return () => {
      removeEventListener('keydown', focusSearch);
    };
  }, []);
  const change = (key: string) => (event: { readonly currentTarget: { readonly value: string } }) => {
    filterBy({ [key]: event.currentTarget.value });
  };
  const clear = (): void => {
    filterBy({ q: '', namespace: '', nodes: '' });
    search.current?.focus();
  };
  return (
    <div class="filters" role="search">
      <input
        ref={search}
        type="search"
        aria-label="Search"
        aria-keyshortcuts="/"
        placeholder="Search (press /)"
        value={param('q')}
        onInput={change('q')}
      />
      <select aria-label="Namespace" value={param('namespace')} onChange={change('namespace')}>
        {[...new Set(['', param('namespace'), ...namespaces])].sort().map((name) => (
          <option key={name} value={name}>
            {name || 'All namespaces'}
          </option>
        ))}
      </select>
      {(isFiltered() || param('nodes')) && <button onClick={clear}>Clear</button>}
    </div>
  );
}

export function Totals({ picture: { status, nodes, waiting, evictions, outage } }: { picture: Picture }): VNode {
  const { gpuNodes, queue, reservations, violations } = status;
  const kept = reservations.reduce((all, { keptSlots }) => all + keptSlots, 0);
  const sum = (field: 'slots' | 'freeSlots'): number => gpuNodes.reduce((all, node) => all + (node[field] ?? 0), 0);
  // Without every node and every pod, a total would be a guess.
  const whole = nodes?.every(({ pods }) => pods !== null);
  const unhealthy = nodes?.filter(({ state }) => state === 'not ready' || state === 'unhealthy').length;
  const isStale = useHealth().stale;
  const free = outage === null ? `${number(sum('freeSlots'))} of ${number(sum('slots'))}` : 'none usable';
  const totals = [
    ['nodes', unhealthy ? `Nodes (${number(unhealthy)} unhealthy)` : 'Nodes', nodes && number(nodes.length)],
    ['nodes', kept > 0 ? `Slots free (${number(kept)} reserved)` : 'GPU slots free', whole && free],
    ['queue', 'In the GPU queue', number(queue.length)],
    ['waiting', 'Other waiting pods', number(waiting.length)],
    ['violations', 'In the wrong place', whole && number(violations.length)],
    ['evictions', 'Recent evictions', evictions && number(evictions.length)],
  ] as const;
  return (
    <nav class="totals" aria-label="Totals">
      {totals.map(([id, label, value]) => (
        <a href={`#${id}`}>
          {label} <b>{(!isStale && value) || 'unknown'}</b>
        </a>
      ))}
    </nav>
  );
}
