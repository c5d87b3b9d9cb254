// The manifests that make no pods, but bear on them: nodes, namespaces, disruption budgets, and the objects of DRA.
import { z } from 'zod';
import type { Manifest } from '../api/manifest.js';
import { budgets } from '../cache/budgets.js';
import type { Slimmer } from '../cache/slim.js';
import { selector } from '../extender/pod-schema.js';
import type { Notice } from '../framework/actions.js';
import { cause } from '../framework/report.js';
import type { Entry } from './documents.js';
import { fieldNamed, keysAt } from './locate.js';
import { mistake, withFix, type Mistake } from './mistake.js';
import type { Rehearsal } from './rehearsal.js';
import { metadataMistakes, shapeMistakes, typeOf } from './workloads.js';

const request = z.looseObject({ deviceClassName: z.string(), count: z.int().min(1).optional() });
const requests = z.array(z.looseObject({ exactly: request.optional(), firstAvailable: z.array(request).optional() }));
const claim = z.looseObject({ devices: z.looseObject({ requests: requests.optional() }).optional() });
const selectors = z.array(z.looseObject({ cel: z.looseObject({ expression: z.string() }).optional() }));

const pods = z
  .union([z.int().min(0), z.string().regex(/^\d+%$/, 'expected a number of pods, or a share such as 25%')])
  .optional();

/** Each with as much of its spec as Berth reads. */
const SPECS = new Map<string, z.ZodType>([
  ['/Node', z.unknown()],
  ['/Namespace', z.unknown()],
  ['policy/PodDisruptionBudget', z.looseObject({ selector, minAvailable: pods, maxUnavailable: pods }).optional()],
  ['resource.k8s.io/ResourceClaim', claim],
  ['resource.k8s.io/ResourceClaimTemplate', z.looseObject({ spec: claim })],
  ['resource.k8s.io/DeviceClass', z.looseObject({ selectors: selectors.optional() }).optional()],
]);

/** Adds them to the rehearsal, and returns their mistakes. A node's manifest adds no node, since it brings no machine. */
export async function addSurroundings(
  entries: readonly Entry[],
  defaultNamespace: string,
  rehearsal: Rehearsal,
  slimmer: Slimmer,
): Promise<Mistake[]> {
  const mistakes: Mistake[] = [];
  for (const entry of entries) {
    const spec = SPECS.get(typeOf(entry.object));
    const malformed = spec && [...metadataMistakes(entry), ...shapeMistakes(entry, ['spec'], spec)];
    if (malformed) mistakes.push(...malformed);
    if (malformed?.length !== 0) continue;
    for (const { reason, message } of await add(entry, defaultNamespace, rehearsal, slimmer)) {
      const path = fieldNamed(message, keysAt(entry.object, [])) ?? [];
      mistakes.push(
        reason === 'BadKey'
          ? mistake(entry, path, withFix(cause('bad-key', message), 'correct it'))
          : mistake(entry, path, withFix(cause('share', message), 'lower a guarantee, or add GPUs'), 'warning'),
      );
    }
  }
  return mistakes;
}

/** Returns what is wrong with the object's keys. */
async function add(
  { object }: Entry,
  defaultNamespace: string,
  rehearsal: Rehearsal,
  slimmer: Slimmer,
): Promise<readonly Pick<Notice, 'reason' | 'message'>[]> {
  const { cluster } = rehearsal.view;
  const { kind, metadata } = object;
  const { name = '', labels, annotations } = metadata;
  if (kind === 'Node') return slimmer.node({ metadata }).problems.map((message) => ({ reason: 'BadKey', message }));
  if (kind === 'Namespace') {
    // Applying a manifest leaves the keys that others have set, but their mistakes are not this file's.
    const old = cluster.namespaces.get(name);
    const merged = { labels: { ...old?.labels, ...labels }, annotations: { ...old?.annotations, ...annotations } };
    const { uid } = rehearsal.create<Manifest>(kind, '', { metadata: { name, labels, annotations } }).metadata;
    await rehearsal.settle();
    rehearsal.create<Manifest>(kind, '', { metadata: { name, ...merged } });
    return rehearsal.notices.filter(({ target }) => target.uid === uid);
  }
  const namespace = kind === 'DeviceClass' ? '' : metadata.namespace || defaultNamespace;
  const key = `${namespace}/${name}`;
  const before = kind === 'PodDisruptionBudget' ? budgets(cluster).get(key) : undefined;
  // A claim that exists cannot be changed, and may have its devices already.
  if (kind !== 'ResourceClaim' || !cluster.resourceClaims.get(key)) rehearsal.create(kind, namespace, object);
  // A budget that exists keeps what its controller has counted.
  const after = before && budgets(cluster).get(key);
  if (after) budgets(cluster).update(after, { expected: before.expected, allowed: before.allowed });
  return [];
}
