// The small pieces that every section uses.
import type { ComponentChildren, VNode } from 'preact';
import { age, printable } from '../../api/text.js';
import type { Named } from '../protocol.js';
import { go, hrefWith, type Changes } from './route.js';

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

export function Link({ to, children }: { to: Changes; children: ComponentChildren }): VNode {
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

export function PodLink({ namespace, name }: Named): VNode {
  return <Link to={{ pod: `${namespace}/${name}`, node: '' }}>{name}</Link>;
}

export function NodeLink({ name }: { name: string }): VNode {
  return <Link to={{ node: name, pod: '' }}>{name}</Link>;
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
  bad: ['split', 'too-large', 'failed', 'blocked', 'not ready'],
};

export function State({ state }: { state: string }): VNode {
  return <span class={`badge ${Object.keys(TONES).find((tone) => TONES[tone]?.includes(state)) ?? ''}`}>{state}</span>;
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
