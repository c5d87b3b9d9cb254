// Which member of a pair ended it, and how.
import { DISRUPTION } from '../../api/conditions.js';
import { PAIR } from '../../api/timing.js';
import type { Pod } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import type { Cause } from './failure.js';
import { pairOf, PARTNER_FAILED, type Match } from './keys.js';

const OWN_RESTART = 'ContainerRestarted';
const OWN_FAILURE = 'ContainerFailed';

export interface Fault extends Cause {
  /** When it happened, if that is known. */
  readonly at?: number | undefined;
  /** It was done to the pod from outside, so it is no result of what its partner did. */
  readonly external?: boolean | undefined;
}

/** What happened to the partner that the match names: `Failed` gives a client the reason `ServerFailed`. */
export function partnerCause({ role, name }: Match, suffix: string, what: string): Cause {
  return role === 'client'
    ? { reason: `Server${suffix}`, message: `Its server ${name} ${what}` }
    : { reason: `Client${suffix}`, message: `Its client ${name} ${what}` };
}

export function ownFault(pod: Pod, match: Match | undefined): Fault | undefined {
  const end = pairOf(pod)?.end;
  if (!end || end.kind === 'succeeded') return undefined;
  const result = match
    ? `which ends its pair with the ${match.role === 'client' ? 'server' : 'client'} ${match.name}`
    : 'which ends its clients too';
  return end.kind === 'restarted'
    ? { reason: OWN_RESTART, message: `A container restarted, ${result}`, at: end.at }
    : { reason: OWN_FAILURE, message: `Its ${end.detail ?? 'container failed'}, ${result}`, at: end.at };
}

export function partnerFault(partner: Pod, match: Match): Fault | undefined {
  const end = pairOf(partner)?.end;
  const disrupted = partner.conditions[DISRUPTION]?.met;
  const marked = partner.conditions[PARTNER_FAILED];
  // Once Berth stops a pod, the exits of its containers say nothing about the cause.
  const reason = marked?.met ? marked.reason : undefined;
  if (reason !== undefined && reason !== OWN_RESTART && reason !== OWN_FAILURE)
    return { ...partnerCause(match, 'Failed', `was failed by Berth (${reason})`), disrupted };
  const facts = { disrupted, external: disrupted, at: end?.at };
  if (reason === OWN_RESTART || end?.kind === 'restarted')
    return { ...partnerCause(match, 'Restarted', 'had a container restart'), ...facts };
  if (end?.kind !== 'failed') return undefined;
  return { ...partnerCause(match, 'Failed', end.detail ? `failed: its ${end.detail}` : 'failed'), ...facts };
}

/** For a server that is terminating or gone. `last` is what was last seen of it. */
export function serverRemoval(last: Pod | undefined, match: Match, { cluster }: View): Fault {
  const node = cluster.nodes.get(match.node ?? '');
  // A server that went while Berth was not watching left no word. A drained or lost node is the best evidence.
  const disrupted = last
    ? last.conditions[DISRUPTION]?.met
    : match.node !== undefined && (!node || node.cordoned || node.notReadySince !== undefined);
  const cause = disrupted
    ? partnerCause(match, 'Evicted', 'was evicted')
    : partnerCause(match, 'Deleted', 'was deleted');
  const at = last?.deletesAt === undefined ? undefined : last.deletesAt - last.graceMs;
  return { ...cause, disrupted, external: true, at };
}

/** A pod that loses its partner is likely to crash too. If the times do not tell, only an external fault is taken as the first. */
export function cameFirst(theirs: Fault, own: Fault): boolean {
  if (theirs.at === undefined || own.at === undefined || theirs.at === own.at) return theirs.external ?? false;
  return theirs.at < own.at;
}

/**
 * The partner may have crashed because this pod had exited, and its kubelet may be the quicker to report. Returns when
 * this pod's own exit would show at the latest, if that is still to come.
 */
export function unsureUntil({ at, external }: Fault, pod: Pod, now: number): number | undefined {
  if (at === undefined || external || pod.nodeName === undefined) return undefined;
  // A node's clock that is far ahead must not hold the pair.
  return Math.abs(now - at) < PAIR.reportMs ? at + PAIR.reportMs : undefined;
}
