// What a running pod counts for while it is being resized in place, as kube-scheduler counts it.
import type { Allocation, RawPod } from '../api/manifest.js';
import { parseAmounts } from '../api/quantity.js';

const RESIZABLE = ['cpu', 'memory'];

/** The node can never give the pod the size that its spec asks for. */
export function isResizeInfeasible(status: RawPod['status']): boolean {
  return (
    status?.resize === 'Infeasible' ||
    !!status?.conditions?.some(({ type, reason }) => type === 'PodResizePending' && reason === 'Infeasible')
  );
}

/** Changes `wanted` to the most of what is wanted, allocated and in force. What can never be had does not count. */
export function resized(
  wanted: Record<string, number>,
  { resources, allocatedResources }: Allocation = {},
  infeasible: boolean,
): Record<string, number> {
  if (!resources) return wanted;
  const [inForce, allocated] = [parseAmounts(resources.requests), parseAmounts(allocatedResources)];
  for (const name of RESIZABLE) {
    const amounts = [infeasible ? undefined : wanted[name], inForce[name], allocated[name]];
    if (name in wanted || amounts.some(Boolean)) wanted[name] = Math.max(...amounts.map((amount) => amount ?? 0));
  }
  return wanted;
}
