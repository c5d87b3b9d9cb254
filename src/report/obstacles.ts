// What keeps a waiting pod off the nodes, by the rules and the fit that `serve` itself uses.
import { misfitOf } from '../fit/fit.js';
import { PREFIX } from '../api/keys.js';
import { matchesNode, toleratesNode } from '../fit/node-fit.js';
import type { Pod } from '../cache/pod.js';
import { formatAmount } from '../api/quantity.js';
import { keyOf } from '../api/refs.js';
import type { Site } from '../cache/node-info.js';
import { admit, first, usableSites, type Admitted } from '../framework/admission.js';
import { fitsSomewhere, reasonOf, standingOf } from '../framework/decision.js';
import { queueEntries } from '../plugins/gpu/queue.js';
import { gpuRule } from '../plugins/gpu/plugin.js';
import { hasFreeSlot } from '../plugins/gpu/slots.js';
import type { View } from '../framework/plugin.js';
import { cause, type Cause } from './cause.js';
import { holdersOf, idleGpus } from './gpus.js';
import { age, count, some } from './text.js';

const MOST_PARTNERS = 3;

const FIXES: readonly (readonly [RegExp, string])[] = [
  [/^cordoned/, 'uncordon a node'],
  [/^untolerated taint/, 'add a toleration, if the pod belongs on these nodes'],
  [/^node selector/, "change the pod's node selector or affinity, or label a node to match"],
  [/^(not enough|too many pods)/, 'request less, wait for pods there to end, or add a node'],
  [/^host port/, 'use another host port, or none'],
  [/affinity not met/, 'relax the affinity, or move the pods that it names'],
  [/^volume/, "check that the pod's volume claims exist and can be bound where it may run"],
  [/^topology spread/, 'raise maxSkew, or add a node in the emptiest domain'],
];

/** The fixes above lead to the template, and from there to deleting the server, which would fail the pair. */
const STALE_COPY = cause(
  'rule',
  'It is a copy of its PodTemplate, and does not follow later changes',
  "after a change to the template, create the client's Job again; deleting the server fails the client",
);

/** Nothing, if the pod could be placed now. */
export function obstaclesOf(pod: Pod, base: View): Cause[] {
  const { view, admitted, unit } = standingOf(pod, base);
  if (admitted.kind === 'wait') return [cause('rule', admitted.reason), ...tooLarge(pod, view)];
  if (pod.ours ? fitsSomewhere(pod, base) : first(usableSites(pod, view))) return [];
  const partners = unit.members.filter((member) => member !== pod && !first(usableSites(member, view)));
  return [
    ...(admitted.contested || unit.reasons.length > 0 ? [cause('rule', reasonOf(admitted, unit))] : []),
    ...queuePlace(pod, view),
    ...ownObstacles(pod, view),
    ...partners.slice(0, MOST_PARTNERS).flatMap((partner) =>
      ownObstacles(partner, view).map(({ message, fix }): Cause => ({
        code: 'partner',
        message: `For ${partner.name}, which goes with it: ${message}`,
        fix,
      })),
    ),
  ];
}

function ownObstacles(pod: Pod, view: View): Cause[] {
  const admitted = admit(pod, view);
  if (admitted.kind === 'wait') return [cause('rule', admitted.reason)];
  if (first(usableSites(pod, view))) return [];
  const size = tooLarge(pod, view);
  const unsuitedServer = pod.intent.pair?.form === 'made' && (size.length > 0 || candidates(pod, view).length === 0);
  return [...takenSlots(pod, view), ...size, ...refusals(pod, admitted, view), ...(unsuitedServer ? [STALE_COPY] : [])];
}

function queuePlace(pod: Pod, view: View): Cause[] {
  const entries = [...queueEntries(view)];
  const index = entries.findIndex(({ members }) => members.some(({ uid }) => uid === pod.uid));
  if (index < 0) return [];
  const ahead = entries.slice(0, index).map(({ lead }) => keyOf(lead));
  const place = `It is number ${index + 1} of ${entries.length} in the GPU queue, after ${age(view.now - pod.created)}`;
  if (index === 0) return [cause('queue', place)];
  return [cause('queue', `${place}, behind ${some(ahead)}`, 'wait, or give it a higher priorityClassName')];
}

/** The nodes that the pod could use if they were empty and large enough. */
function candidates({ needs, ours, gpuJob }: Pod, view: View): Site[] {
  return [...view.allSites()].filter(
    ({ node }) =>
      toleratesNode(needs, node) &&
      matchesNode(needs, node) &&
      (!ours || (needs.systems.includes(node.os) && (!gpuJob || node.hasGpu))),
  );
}

function takenSlots(pod: Pod, view: View): Cause[] {
  const full = pod.ours && pod.gpuJob ? candidates(pod, view).filter((site) => !hasFreeSlot(site, view, pod.uid)) : [];
  const holders = full.flatMap((site) => holdersOf(site, view).map((holder) => `${keyOf(holder)} on ${site.name}`));
  const among = full.filter((site) => idleGpus(site, view) > 0);
  const idle = [...usableSites(pod, view, { among, except: gpuRule })];
  const causes: Cause[] = [];
  if (holders.length > 0)
    causes.push(
      cause('slots-taken', `GPU slots are held by ${some(holders, 5)}`, 'wait for one to end, or add a GPU node'),
    );
  if (idle[0]) {
    const nodes = idle.map(
      (site) => `${site.name} (${idleGpus(site, view)} of ${site.node.gpus} idle, ${count(site.node.slots, 'slot')})`,
    );
    const fix = `let the node run more jobs: kubectl label node ${idle[0].name} ${PREFIX}gpu-slots=auto --overwrite`;
    causes.push(cause('idle-gpus', `The slot limit leaves GPUs idle that it could use, on ${some(nodes)}`, fix));
  }
  return causes;
}

/** Resources of which no single node has enough, although all together have or no node ever could. */
function tooLarge(pod: Pod, view: View): Cause[] {
  const sites = candidates(pod, view);
  return Object.entries(pod.needs.requests).flatMap(([resource, request]) => {
    const free = (site: Site): number => Math.max(0, site.free(resource));
    const [largest] = sites.toSorted((a, b) => free(b) - free(a));
    if (!largest || free(largest) >= request) return [];
    const total = sites.reduce((sum, site) => sum + free(site), 0);
    const everFits = sites.some(({ node }) => (node.allocatable[resource] ?? 0) >= request);
    if (total < request && everFits) return [];
    const show = (amount: number): string => `${formatAmount(resource, amount)} ${resource}`;
    const message =
      `Its containers together request ${show(request)}, and a pod cannot span nodes. ` +
      `The largest free node, ${largest.name}, has ${show(free(largest))} free, of ${show(total)} free in total`;
    const pack = view.config.scoring === 'pack' ? '' : '; "scoring: pack" in Berth\'s config keeps whole nodes free';
    const fix = everFits
      ? `request less, split it into several pods, or move pods off a node${pack}`
      : 'request less, split it into several pods, or add a larger node: none is large enough even when empty';
    return cause('too-large', message, fix);
  });
}

/** The nodes, grouped by the first reason that each has to refuse the pod. */
function refusals(pod: Pod, { constraints }: Admitted, view: View): Cause[] {
  const misfit = misfitOf(pod, view);
  const unmet = (site: Site): string | undefined => {
    if (pod.ours && pod.gpuJob && !site.node.hasGpu) return 'no GPU';
    const constraint = constraints.find(({ allows }) => !allows(site));
    return constraint && `it needs ${constraint.reason}`;
  };
  const byReason = new Map<string, string[]>();
  for (const site of view.allSites()) {
    const reason = unmet(site) ?? misfit(site);
    if (reason === undefined) continue;
    const names = byReason.get(reason) ?? [];
    names.push(site.name);
    byReason.set(reason, names);
  }
  return [...byReason].map(([reason, names]) =>
    cause(
      'nodes',
      `${count(names.length, 'node')} (${some(names.sort())}): ${reason}`,
      FIXES.find(([pattern]) => pattern.test(reason))?.[1],
    ),
  );
}
