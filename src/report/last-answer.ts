// kube-scheduler's message on a waiting pod, for a caller who cannot work out the cause.
import type { Conditions } from '../api/conditions.js';
import { SIGNATURE } from '../api/hooks.js';

/** As in "0/3 nodes are available: 2 Insufficient cpu, 1 Berth: waiting for a free GPU slot. preemption: ...". */
const REASONS = /^0\/\d+ nodes are available: (.*?)\.(?: no new claims to deallocate.*| preemption: .*)?$/s;
/** Each reason follows its count of nodes. Berth's own may have commas and numbers in it. */
const NEXT_REASON = /, (?=\d+ (?:[A-Z]|node\(s\)|pod has|cannot ))/;

/** Berth's cause first, and then why kube-scheduler itself refused the other nodes. */
export function lastAnswerTo(conditions: Conditions): string | undefined {
  const message = conditions.PodScheduled?.message;
  const reasons = REASONS.exec(message ?? '')?.[1]?.split(NEXT_REASON) ?? [];
  const own = reasons.find((reason) => reason.includes(SIGNATURE));
  const others = reasons.filter((reason) => reason !== own).join(', ');
  if (own === undefined) return others ? `no node fits: ${others}` : message;
  return own.slice(own.indexOf(SIGNATURE) + SIGNATURE.length) + (others && `. Other nodes: ${others}`);
}
