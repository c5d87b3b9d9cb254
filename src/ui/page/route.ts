// The URL's query is the page's only state, so a reload or a copied address shows the same.
import { useEffect, useState } from 'preact/hooks';

/** An empty value removes its key. */
export type Changes = Readonly<Record<string, string>>;

const PAGE_SUFFIX = '-page';
/** Browsers refuse a page that rewrites its address too often, so the query is kept here and written at a pause in typing. */
const WRITE_DELAY_MS = 150;

let query = new URLSearchParams(location.search);
let pendingWrite: number | undefined;
/** The keys that the last step changed, if it was a filter. */
let filtering = '';

export function param(key: string): string {
  return query.get(key) ?? '';
}

export function hrefWith(changes: Changes): string {
  const next = new URLSearchParams(query);
  for (const [key, value] of Object.entries(changes)) {
    if (value === '') next.delete(key);
    else next.set(key, value);
  }
  return `?${next.toString()}${location.hash}`;
}

/** Makes a step that Back undoes. */
export function go(changes: Changes): void {
  write();
  history.pushState(null, '', hrefWith(changes));
  show(location.search);
}

/** Takes every list back to its first page. Changes in a row to one filter, as in typing, are one step. */
export function filterBy(changes: Changes): void {
  const pages = [...query.keys()].filter((key) => key.endsWith(PAGE_SUFFIX)).map((key) => [key, ''] as const);
  const [all, keys] = [{ ...Object.fromEntries(pages), ...changes }, Object.keys(changes).join()];
  if (keys === filtering) {
    show(new URL(hrefWith(all), location.href).search);
    pendingWrite = setTimeout(write, WRITE_DELAY_MS);
  } else go(all);
  filtering = keys;
}

export function pageKey(list: string): string {
  return list + PAGE_SUFFIX;
}

/** Renders the component again whenever the query changes. */
export function useRoute(): void {
  const [, setQuery] = useState(query);
  useEffect(() => {
    const update = (): void => {
      setQuery(query);
    };
    addEventListener('route', update);
    return () => {
      removeEventListener('route', update);
    };
  }, []);
}

function write(): void {
  if (pendingWrite !== undefined) history.replaceState(null, '', hrefWith({}));
  pendingWrite = undefined;
}

function show(search: string): void {
  clearTimeout(pendingWrite);
  [pendingWrite, filtering] = [undefined, ''];
  query = new URLSearchParams(search);
  dispatchEvent(new Event('route'));
}

// A link to a section keeps the query that the address has.
addEventListener('click', write, { capture: true });
addEventListener('popstate', () => {
  show(location.search);
});
