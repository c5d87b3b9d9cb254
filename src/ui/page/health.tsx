// How far the page can be believed.
import { createContext, type VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { printable } from '../../api/text.js';
import type { ClusterReply } from '../protocol.js';
import { LIVE_MS, NO_ANSWER, type Polled } from './poll.js';

export interface Health {
  readonly tone: '' | 'good' | 'warn' | 'bad';
  readonly label: string;
  readonly problem?: string;
  /** The picture no longer follows the cluster. */
  readonly stale?: boolean;
}

export const HealthContext = createContext<Health>({ tone: '', label: 'Loading' });

export function useHealth(): Health {
  return useContext(HealthContext);
}

export function healthOf({ value, error, overdue, asOf }: Polled<ClusterReply>): Health {
  const time = new Date(asOf).toLocaleTimeString();
  const outOfDate = (problem: string): Health => ({ tone: 'bad', label: 'Out of date', problem, stale: true });
  if (value?.kind === 'picture') {
    if (error !== undefined || overdue) return outOfDate(`${error ?? NO_ANSWER} This is how things stood at ${time}.`);
    if (value.fault !== null) return outOfDate(`The cluster is not being followed: ${value.fault}`);
    if (value.outage !== null)
      return {
        tone: 'bad',
        label: 'Not scheduling',
        problem: `${value.outage} Nothing is being scheduled, even to a free slot.`,
      };
    return Date.now() - asOf >= LIVE_MS ? { tone: 'warn', label: `As of ${time}` } : { tone: 'good', label: 'Live' };
  }
  if (error !== undefined) return { tone: 'bad', label: 'Not connected', problem: error };
  if (!value || value.kind === 'loading') return { tone: '', label: 'Loading' };
  const label = value.kind === 'forbidden' ? 'Forbidden' : 'Not connected';
  return { tone: 'bad', label, problem: `berth ui keeps trying, but ${value.message}` };
}

export function Problem(): VNode | null {
  const { label, problem } = useHealth();
  if (problem === undefined) return null;
  return (
    <p class="banner bad" role="alert">
      <b>{label}.</b> {printable(problem)}
    </p>
  );
}
