/** Why one of kube-scheduler's own filters would refuse a node. */
export interface Misfit {
  readonly reason: string;
  readonly fix: string;
  /** `room` ends when pods leave the node, and `pods` depends on where other pods are. */
  readonly kind: 'node' | 'room' | 'pods';
}

const ROOM = { kind: 'room', fix: 'request less, wait for pods there to end, or add a node' } as const;
const AFFINITY = { kind: 'pods', fix: 'relax the affinity, or move the pods that it names' } as const;

export const MISFITS = {
  cordon: { kind: 'node', reason: 'cordoned', fix: 'uncordon a node' },
  taint: { kind: 'node', reason: 'untolerated taint', fix: 'add a toleration, if the pod belongs on these nodes' },
  selector: {
    kind: 'node',
    reason: 'node selector or affinity not met',
    fix: "change the pod's node selector or affinity, or label a node to match",
  },
  volume: {
    kind: 'node',
    reason: 'volume out of reach',
    fix: "check that the pod's volume claims exist and can be bound where it may run",
  },
  pods: { ...ROOM, reason: 'too many pods' },
  port: { kind: 'room', reason: 'host port in use', fix: 'use another host port, or none' },
  affinity: { ...AFFINITY, reason: 'pod affinity not met' },
  antiAffinity: { ...AFFINITY, reason: 'pod anti-affinity not met' },
  objector: { ...AFFINITY, reason: "another pod's anti-affinity not met" },
  spread: {
    kind: 'pods',
    reason: 'topology spread not met',
    fix: 'raise maxSkew, or add a node in the emptiest domain',
  },
} as const satisfies Record<string, Misfit>;

export function notEnough(resource: string): Misfit {
  return { kind: ROOM.kind, reason: `not enough ${resource}`, fix: ROOM.fix };
}
