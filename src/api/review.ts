// What the webhook and its registration must agree on.
import { z } from 'zod';
import { PREFIX } from './keys.js';
import { RecordFormat } from './records.js';

/** The namespace label that gives pods to Berth, and its values. */
export const ADOPT = `${PREFIX}adopt`;
export const ADOPTIONS = ['gpu', 'all'] as const;
export type Adoption = (typeof ADOPTIONS)[number];

/** The API server picks the route by the namespace's label, so adoption never waits for Berth's own watch. */
export function pathFor(adoption: Adoption | undefined): string {
  return adoption ? `/admit/adopt-${adoption}` : '/admit';
}

/** The label of the Lease with which Berth tests its webhook, and the annotation with which the webhook answers. */
export const PROBE = `${PREFIX}webhook-probe`;

const entries = z.record(z.string(), z.string()).optional();

/** What the webhook gave a pod because it was this scheduler's. */
export const addedRecord = new RecordFormat(
  'added',
  z.object({
    scheduler: z.string(),
    labels: entries,
    annotations: entries,
    antiAffinity: z.array(z.unknown()).optional(),
  }),
);

/** The webhook has looked into the pod's claims and found no GPU. */
export const noGpuRecord = new RecordFormat('checked', z.object({}));

/** On the leader's Lease: why the API server does not reach the webhook. */
export const unreachableRecord = new RecordFormat('unreachable', z.object({ cause: z.string() }));
