import type { RawCondition } from './manifest.js';

export const DISRUPTION = 'DisruptionTarget';

export interface Condition {
  readonly met: boolean;
  readonly reason: string;
  readonly message: string;
  readonly since: number;
}

export type Conditions = Readonly<Partial<Record<string, Condition>>>;

export function timeOf(text: string | null | undefined): number {
  return Date.parse(text ?? '') || 0;
}

export function conditionsOf(raw: readonly RawCondition[] | undefined): Conditions {
  const conditions: Record<string, Condition> = {};
  for (const { type, status, reason = '', message = '', lastTransitionTime } of raw ?? []) {
    conditions[type] = { met: status === 'True', reason, message, since: timeOf(lastTransitionTime) };
  }
  return conditions;
}

export function condition(type: string, met: boolean, reason: string, message: string, since: number): RawCondition {
  return { type, status: met ? 'True' : 'False', reason, message, lastTransitionTime: new Date(since).toISOString() };
}
