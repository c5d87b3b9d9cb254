// What the webhook and its registration must agree on.
import { PREFIX } from './keys.js';

/** The namespace label that gives pods to Berth, and its values. */
export const ADOPT = `${PREFIX}adopt`;
export const ADOPTIONS = ['gpu', 'all'] as const;
export type Adoption = (typeof ADOPTIONS)[number];

/** After this long the API server goes on without an answer. */
export const TIMEOUT_SECONDS = 2;

/** The API server picks the route by the namespace's label, so adoption never waits for Berth's own watch. */
export function pathFor(adoption: Adoption | undefined): string {
  return adoption ? `/admit/adopt-${adoption}` : '/admit';
}
