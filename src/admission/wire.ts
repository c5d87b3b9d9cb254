// The AdmissionReview that the API server sends and expects.
import { z } from 'zod';
import type { Adoption } from '../api/review.js';
import { templateOf, type Workload } from '../api/templates.js';
import { BadRequest, checkObject } from '../extender/limits.js';
import { podSchema } from '../extender/pod-schema.js';
import type { Operation } from './patch.js';

export const BODY_LIMIT_MIB = 8;

export interface Review {
  readonly kind: string;
  readonly namespace: string;
  readonly dryRun: boolean;
  readonly adoption?: Adoption | undefined;
  /** Exactly as it was sent, since a patch must apply to that. */
  readonly object: Workload;
}

export interface Verdict {
  readonly patch: readonly Operation[];
  readonly warnings: readonly string[];
}

export const AS_IT_IS: Verdict = { patch: [], warnings: [] };

const reviewSchema = z.object({
  request: z.object({
    uid: z.string(),
    kind: z.object({ kind: z.string() }),
    operation: z.string(),
    subResource: z.string().optional(),
    namespace: z.string().default(''),
    dryRun: z.boolean().default(false),
    object: z.unknown().optional(),
  }),
});

/** There is no review for what the registration does not ask for, or for an object that is no valid pod anyway. */
export function parseReview(body: unknown, adoption: Adoption | undefined): { uid: string; review?: Review } {
  const parsed = reviewSchema.safeParse(body);
  if (!parsed.success) {
    const [issue] = parsed.error.issues;
    throw new BadRequest(`expected an AdmissionReview: ${issue?.path.join('.') ?? ''}: ${issue?.message ?? ''}`);
  }
  const { uid, operation, subResource, namespace, dryRun, kind: gvk } = parsed.data.request;
  const object = parsed.data.request.object as Partial<Workload> | null | undefined;
  const { kind } = gvk;
  checkObject('the object', object);
  if (!object?.metadata || subResource || (kind === 'Pod' && operation !== 'CREATE')) return { uid };
  const review = { kind, namespace, dryRun, adoption, object: object as Workload };
  if (kind === 'Namespace' || kind === 'Lease') return { uid, review };
  const template = templateOf(kind, review.object);
  // A pod with `generateName` has no name yet.
  const isSound = podSchema.safeParse({ ...template, metadata: { ...template?.metadata, name: '' } }).success;
  return isSound && Array.isArray(template?.spec.containers) ? { uid, review } : { uid };
}

/** Berth allows everything. */
export function reviewReply(uid: string, { patch, warnings }: Verdict): object {
  const changes = { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    response: {
      uid,
      allowed: true,
      ...(patch.length > 0 ? changes : {}),
      ...(warnings.length > 0 ? { warnings } : {}),
    },
  };
}
