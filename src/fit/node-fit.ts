// The parts of "does it fit" that need only the pod's needs and one node.
import type { Port } from '../api/manifest.js';
import type { Needs } from '../cache/needs.js';
import type { Node } from '../cache/node.js';
import { hasLabels, selectsNode, tolerates } from '../api/selectors.js';
import type { NodeInfo } from '../cache/node-info.js';
import { MISFITS, notEnough, type Misfit } from './misfits.js';

export function matchesNode(needs: Needs, node: Node): boolean {
  return hasLabels(node.labels, needs.nodeSelector) && selectsNode(needs.nodeAffinity, node);
}

export function toleratesNode(needs: Needs, node: Node): boolean {
  return node.taints.every((taint) => taint.effect === 'PreferNoSchedule' || tolerates(needs.tolerations, taint));
}

function collide(a: Port, b: Port): boolean {
  const anyAddress = ({ hostIP }: Port): boolean => !hostIP || hostIP === '0.0.0.0';
  return (
    a.hostPort === b.hostPort &&
    (a.protocol ?? 'TCP') === (b.protocol ?? 'TCP') &&
    (anyAddress(a) || anyAddress(b) || a.hostIP === b.hostIP)
  );
}

/** What the node lacks for one more pod of these needs, if anything. */
export function shortage({ requests, ports }: Needs, info: NodeInfo): Misfit | undefined {
  if (info.pods.size >= (info.node.allocatable.pods ?? 0)) return MISFITS.pods;
  for (const name in requests) if ((requests[name] ?? 0) > info.free(name)) return notEnough(name);
  if (ports.length === 0) return undefined;
  for (const other of info.pods.values()) {
    if (other.needs.ports.some((taken) => ports.some((port) => collide(port, taken)))) return MISFITS.port;
  }
  return undefined;
}

export function nodeMisfit(needs: Needs, info: NodeInfo): Misfit | undefined {
  if (!toleratesNode(needs, info.node)) return info.node.cordoned ? MISFITS.cordon : MISFITS.taint;
  return matchesNode(needs, info.node) ? shortage(needs, info) : MISFITS.selector;
}
