import type { RecordOf } from '../../api/records.js';
import { labelOf } from '../../api/selectors.js';
import type { Node } from '../../cache/node.js';
import { byAge, hasOtherGate, isAlive, isOtherRevision, isWaiting, type Pod } from '../../cache/pod.js';
import type { NodeRef } from '../../cache/snapshot.js';
import type { Topology, View } from '../../framework/plugin.js';
import { byGroup, membershipOf, succeededByGroup, type moveRecord } from './keys.js';

/** Every member asks for its group, so it is worked out once for all. */
export function groupOf(key: string, view: View): Group {
  return view.memo(`group ${key}`, () => new Group(key, view));
}

/** What follows from a group's pods alone, wherever a view puts them. */
interface Roster {
  /** Oldest first. A waiting pod with a bad key is left out, so that it stalls nobody. */
  readonly members: readonly Pod[];
  readonly bound: readonly Pod[];
  /** The unbound members that kube-scheduler can be given. */
  readonly placeable: readonly Pod[];
  /** The bound pods of the group that are terminating. */
  readonly leaving: readonly Pod[];
  readonly size: number;
  /** The newest member that states one decides, so that a rollout can change it. */
  readonly topologyKey: string | undefined;
  /** The move that is under way, if any. */
  readonly move: RecordOf<typeof moveRecord> | undefined;
}

function rosterOf(all: ReadonlySet<Pod>): Roster {
  const pods = [...all];
  const members = pods
    .filter((pod) => isAlive(pod) && (pod.nodeName !== undefined || pod.problems.length === 0))
    .sort(byAge);
  const memberships = members.flatMap((pod) => membershipOf(pod) ?? []);
  return {
    members,
    bound: members.filter(({ nodeName }) => nodeName !== undefined),
    placeable: members.filter((pod) => isWaiting(pod) && !hasOtherGate(pod)),
    leaving: pods.filter(({ deletesAt, nodeName }) => deletesAt !== undefined && nodeName !== undefined),
    size: memberships.reduce((most, { size }) => Math.max(most, size), 1),
    topologyKey: memberships.findLast(({ topologyKey }) => topologyKey)?.topologyKey,
    move: memberships.flatMap(({ move }) => move ?? []).sort((a, b) => b.sequence - a.sequence)[0],
  };
}

/** The live pods that share a `colocate` value. A domain is a node, or a value of the topology key. */
export class Group implements Roster, Topology {
  readonly name: string;
  readonly members: Roster['members'];
  readonly bound: Roster['bound'];
  readonly placeable: Roster['placeable'];
  readonly leaving: Roster['leaving'];
  readonly size: Roster['size'];
  readonly topologyKey: Roster['topologyKey'];
  readonly move: Roster['move'];
  /** The domains that have members, the fullest first, then that of the oldest member. */
  readonly occupied: readonly string[];

  constructor(
    readonly id: string,
    private readonly view: View,
  ) {
    const roster = byGroup(view.cluster).derive(id, rosterOf);
    this.name = id.slice(id.indexOf('/') + 1);
    this.members = roster.members;
    this.bound = roster.bound;
    this.placeable = roster.placeable;
    this.leaving = roster.leaving;
    this.size = roster.size;
    this.topologyKey = roster.topologyKey;
    this.move = roster.move;
    const counts = new Map<string, number>();
    for (const pod of this.members) {
      const domain = this.domainOfMember(pod);
      if (domain !== undefined) counts.set(domain, (counts.get(domain) ?? 0) + 1);
    }
    this.occupied = [...counts].sort((a, b) => b[1] - a[1]).map(([domain]) => domain);
  }

  /** Where a new member goes. Undefined before the first placement. */
  get home(): string | undefined {
    return this.move?.domain ?? this.occupied[0];
  }

  /** Whether its first placement still waits for more pods. A Job does not make again those that have succeeded. */
  get isShort(): boolean {
    if (this.bound.length > 0 || this.move || this.placeable.length >= this.size) return false;
    const jobs = new Set(this.placeable.map(({ controller }) => controller?.uid));
    const done = [...succeededByGroup(this.view.cluster).get(this.id)].filter(
      ({ controller }) => controller?.kind === 'Job' && jobs.has(controller.uid),
    );
    return this.placeable.length + done.length < this.size;
  }

  domainOf(node: Node): string | undefined {
    return this.topologyKey === undefined ? node.name : labelOf(node.labels, this.topologyKey);
  }

  domainOfMember(pod: Pod): string | undefined {
    const node = this.view.nodeInfoOf(pod)?.node;
    return node && this.domainOf(node);
  }

  nodesIn(domain: string): Iterable<NodeRef> {
    return this.topologyKey === undefined
      ? [{ name: domain }]
      : this.view.cluster.nodesByLabel.get(this.topologyKey, domain);
  }

  /** Whether the pod was added by a rollout while a pod that it replaces still runs. */
  isSurge(pod: Pod): boolean {
    const key = `surge ${this.id} ${pod.controller?.uid ?? ''} ${pod.created}`;
    return this.view.memo(key, () =>
      this.bound.some((other) => other.created <= pod.created && isOtherRevision(pod, other)),
    );
  }

  describe(domain: string): string {
    return this.topologyKey === undefined ? `node ${domain}` : `${this.topologyKey}=${domain}`;
  }
}
