// The small pieces that every section uses.
import type { ComponentChildren, VNode } from 'preact';
import { age, printable } from '../../api/text.js';
import type { Advice, Named, PodRef } from '../protocol.js';
import { useHealth } from './health.js';
import { go, hrefWith, type Changes } from './route.js';

interface Parent {
  readonly children: ComponentChildren;
}

export const MINUTE = 60_000;
/** Far apart, and none of them the red of a fault. */
const HUES = [255, 165, 65, 315, 205, 120, 285, 350];
const hues = new Map<string, number>();

/** A namespace keeps its colour for as long as the page is open. Its name is always given too. */
export function tint(namespace: string): Record<string, string> {
  if (!hues.has(namespace)) hues.set(namespace, HUES[hues.size % HUES.length] ?? 0);
  return { '--hue': String(hues.get(namespace)) };
}

export function number(value: number): string {
  return value.toLocaleString('en');
}

/** Joins those that are given, so that a line breaks between two of them and not inside one. */
export function listed(facts: readonly (string | false | 0 | null | undefined)[]): string {
  return facts.flatMap((fact) => (fact ? fact.replaceAll(' ', '\u00a0') : [])).join(' · ');
}

export function percent(part: number, whole: number): string {
  return `${whole > 0 ? Math.min(100, Math.max(0, (100 * part) / whole)) : 0}%`;
}

/** An estimate is not good to the second. */
export function roughly(left: number): string {
  if (left < 1000) return 'now';
  return `in ${age(left < MINUTE ? left : Math.round(left / MINUTE) * MINUTE)}`;
}

export function Link({ to, children }: Parent & { to: Changes }): VNode {
  const follow = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(to);
  };
  return (
    <a href={hrefWith(to)} onClick={follow}>
      {children}
    </a>
  );
}

/** The panel shows one subject, so a link to one closes the others. */
export const NO_SUBJECT = { pod: '', uid: '', node: '', of: '' };

export function PodLink({ namespace, name, uid = '', children = name }: PodRef & Partial<Parent>): VNode {
  return <Link to={{ ...NO_SUBJECT, pod: `${namespace}/${name}`, uid }}>{children}</Link>;
}

export function NodeLink({ name }: { name: string }): VNode {
  return <Link to={{ ...NO_SUBJECT, node: name }}>{name}</Link>;
}

/** To the pods of a gang, a group or a controller. */
export function MembersLink({ kind, namespace, name }: Named & { kind: 'gang' | 'group' | 'owner' }): VNode {
  return <Link to={{ ...NO_SUBJECT, of: `${kind}/${namespace}/${name}` }}>{name}</Link>;
}

export function Namespace({ name }: { name: string }): VNode {
  return (
    <span class="namespace" style={tint(name)}>
      {name}
    </span>
  );
}

const TONES: Readonly<Record<string, readonly string[]>> = {
  good: ['running', 'together', 'succeeded', 'placed', 'Running'],
  warn: ['waiting', 'starting', 'moving', 'short', 'partial', 'held', 'cordoned', 'Pending'],
  bad: ['split', 'too-large', 'failed', 'blocked', 'not ready', 'unhealthy'],
};

export function State({ state }: { state: string }): VNode {
  if (useHealth().stale) return <span class="badge">was {state}</span>;
  return <span class={`badge ${Object.keys(TONES).find((tone) => TONES[tone]?.includes(state)) ?? ''}`}>{state}</span>;
}

export function Fix({ fix }: Pick<Advice, 'fix'>): VNode | null {
  if (fix === null) return null;
  return (
    <p>
      <b>Fix:</b> <Words text={fix} />
    </p>
  );
}

/** How long until an estimated time. An estimate is void while the page is out of date or Berth is down. */
export function useTimeLeft(time: string | null | undefined, now: number): number | undefined {
  return useHealth().problem === undefined && time ? Date.parse(time) - now : undefined;
}

export function Estimate({ time, now }: { time: string | null | undefined; now: number }): VNode {
  const left = useTimeLeft(time, now);
  return <>{left === undefined ? 'unknown' : roughly(left)}</>;
}

/** Free text from the cluster. Characters that would reorder or hide it are shown as escapes. */
export function Words({ text }: { text: string | null }): VNode {
  return <span class="words">{printable(text ?? '')}</span>;
}

export function Age({ time, now }: { time: string; now: number }): VNode {
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {age(now - Date.parse(time))}
    </time>
  );
}
