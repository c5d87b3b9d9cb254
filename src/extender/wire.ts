// kube-scheduler's extender protocol. Keys are capitalised, and an unused list is null.
import { z } from 'zod';
import { SIGNATURE, type BindRequest, type FilterResult, type Preemption } from '../api/hooks.js';
import type { RawPod } from '../api/manifest.js';
import { BadRequest, checkObject } from './limits.js';
import { podSchema } from './pod-schema.js';

/** Kubernetes' own limit for a name. */
const MAX_NAME = 253;
const name = z.string().min(1).max(MAX_NAME);
// A sample holds hundreds of names, and a schema for each would be most of the cost of a call.
const names = z.custom<string[]>(
  (value) => Array.isArray(value) && value.every((item) => typeof item === 'string' && item.length <= MAX_NAME),
  {
    error: 'expected a list of node names',
  },
);
const node = z.object({ metadata: z.object({ name }) });

const nodeArgs = z.compile(
  z
    .object({
      Pod: podSchema,
      NodeNames: names.nullish(),
      Nodes: z.object({ items: z.array(node).nullish() }).nullish(),
    })
    .refine(({ NodeNames, Nodes }) => NodeNames ?? Nodes, { error: 'expected NodeNames or Nodes' }),
);

const bindArgs = z.object({ PodName: name, PodNamespace: name, PodUID: name, Node: name });

const victims = (
  pod: z.ZodType<string>,
): z.ZodType<Record<string, { Pods?: string[] | null; NumPDBViolations?: number }>> =>
  z.record(name, z.object({ Pods: z.array(pod).nullish(), NumPDBViolations: z.number().optional() }));

const preemptArgs = z.object({
  Pod: podSchema,
  NodeNameToVictims: victims(
    z.object({ metadata: z.object({ uid: name }) }).transform(({ metadata }) => metadata.uid),
  ).nullish(),
  NodeNameToMetaVictims: victims(z.object({ UID: name }).transform(({ UID }) => UID)).nullish(),
});

/** Without this, zod describes every bad item of a list, at many times the item's own size. */
const STOP_AT_FIRST_FAULT: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

function parse<T>(schema: z.ZodType<T>, body: unknown): T {
  checkObject('the pod', (body as { Pod?: unknown } | null)?.Pod);
  const result = schema.safeParse(body, STOP_AT_FIRST_FAULT);
  if (result.success) return result.data;
  const faults = result.error.issues.slice(0, 3).map(({ path, message }) => `${path.join('.') || 'body'}: ${message}`);
  throw new BadRequest(faults.join('; ').slice(0, 500));
}

type NodeObject = z.output<typeof node>;

export interface NodeCall {
  readonly pod: RawPod;
  readonly names: readonly string[];
  /** Set when the call came in the Nodes form, which the reply must then have too. */
  readonly objects: readonly NodeObject[] | undefined;
}

export function parseNodeCall(body: unknown): NodeCall {
  const { Pod, NodeNames } = parse(nodeArgs, body);
  // The nodes go back whole, so they are taken as they came and not copied.
  const { Nodes } = body as { Nodes?: { items?: NodeObject[] | null } | null };
  const objects = NodeNames ? undefined : (Nodes?.items ?? []);
  for (const object of objects ?? []) checkObject('a node', object);
  return { pod: Pod, names: NodeNames ?? objects?.map(({ metadata }) => metadata.name) ?? [], objects };
}

export function filterReply({ objects }: NodeCall, result: FilterResult): object {
  const passing = result.kind === 'pass' ? result.nodes : [];
  const passed = new Set(objects && passing);
  const nodes = objects
    ? { Nodes: { items: objects.filter(({ metadata }) => passed.has(metadata.name)) } }
    : { NodeNames: passing };
  if (result.kind === 'pass') return nodes;
  const reason = SIGNATURE + result.reason;
  const failing = (list: readonly string[]): object => {
    // Without a prototype it is a hash table from the start, which takes hundreds of keys far sooner.
    const reasons = Object.create(null) as Record<string, string>;
    for (const failed of list) reasons[failed] = reason;
    return reasons;
  };
  return {
    ...nodes,
    FailedNodes: failing(result.resolvable),
    FailedAndUnresolvableNodes: failing(result.unresolvable),
  };
}

export function prioritizeReply({ names: hosts }: NodeCall, scores: readonly number[]): object {
  // One fraction would discard the whole reply. A node that is left out scores 0.
  return scores
    .map((score, index) => ({ Host: hosts[index], Score: Math.round(score) }))
    .filter(({ Score }) => Score > 0);
}

export function parseBindCall(body: unknown): BindRequest {
  const { PodName, PodNamespace, PodUID, Node } = parse(bindArgs, body);
  return { name: PodName, namespace: PodNamespace, uid: PodUID, node: Node };
}

export function parsePreemptCall(body: unknown): { pod: RawPod; candidates: Preemption[] } {
  const { Pod, NodeNameToVictims, NodeNameToMetaVictims } = parse(preemptArgs, body);
  const candidates = Object.entries(NodeNameToMetaVictims ?? NodeNameToVictims ?? {}).map(
    ([host, { Pods, NumPDBViolations }]) => ({
      node: host,
      victims: Pods ?? [],
      budgetViolations: NumPDBViolations ?? 0,
    }),
  );
  return { pod: Pod, candidates };
}

export function preemptReply(allowed: readonly Preemption[]): object {
  const entries = allowed.map(
    (kept) =>
      [kept.node, { Pods: kept.victims.map((UID) => ({ UID })), NumPDBViolations: kept.budgetViolations }] as const,
  );
  return { NodeNameToMetaVictims: Object.fromEntries(entries) };
}
