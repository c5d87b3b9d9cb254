/** kube-scheduler looks at every node up to this many, and at a sample above it. */
const SAMPLE_FLOOR = 100;

/**
 * Whether these may be only some of the nodes that fit. A pod's message counts the nodes for each reason, and the
 * sample rotates. On 1.34 a message that changes has the pod retried at once, which makes a hot loop.
 */
export function isSample(offered: readonly string[]): boolean {
  return offered.length >= SAMPLE_FLOOR;
}
