import type { Node } from '../../cache/node.js';
import { byAge, isAlive, problemsOf, type Pod } from '../../cache/pod.js';
import type { RecordOf } from '../../api/records.js';
import { labelOf } from '../../api/selectors.js';
import type { Site } from '../../cache/node-info.js';
import type { View } from '../../framework/plugin.js';

/** The live pods that share a `colocate` value. A domain is a node, or a value of the topology key. */
export class Group {
  /** Oldest first. A waiting pod with a bad key is left out, so that it stalls nobody. */
  readonly members: readonly Pod[];
  readonly name: string;
  /** The newest member that states one decides, so that a rollout can change it. */
  readonly topologyKey: string | undefined;

  constructor(
    readonly key: string,
    private readonly view: View,
  ) {
    this.members = [...view.cluster.byGroup.get(key)]
      .filter((pod) => isAlive(pod) && (pod.nodeName !== undefined || problemsOf(pod).length === 0))
      .sort(byAge);
    this.name = key.slice(key.indexOf('/') + 1);
    this.topologyKey = this.members.findLast(({ intent }) => intent.group?.topologyKey)?.intent.group?.topologyKey;
  }

  get size(): number {
    return this.members.reduce((most, { intent }) => Math.max(most, intent.group?.size ?? 1), 1);
  }

  /** The move that is under way, if any. */
  get move(): RecordOf<'move'> | undefined {
    return this.members.flatMap(({ records }) => records.move ?? []).sort((a, b) => b.sequence - a.sequence)[0];
  }

  /** Where a new member goes. Undefined before the first placement. */
  get home(): string | undefined {
    return this.move?.domain ?? this.occupied()[0];
  }

  readonly domainOf = (node: Node): string | undefined =>
    this.topologyKey === undefined ? node.name : labelOf(node.labels, this.topologyKey);

  domainOfMember(pod: Pod): string | undefined {
    const node = this.view.siteOf(pod)?.node;
    return node && this.domainOf(node);
  }

  /** The domains that have members, the fullest first, then that of the oldest member. */
  occupied(): string[] {
    const counts = new Map<string, number>();
    for (const pod of this.members) {
      const domain = this.domainOfMember(pod);
      if (domain !== undefined) counts.set(domain, (counts.get(domain) ?? 0) + 1);
    }
    return [...counts].sort((a, b) => b[1] - a[1]).map(([domain]) => domain);
  }

  sitesIn(domain: string): Site[] {
    const { cluster } = this.view;
    if (this.topologyKey !== undefined) return [...cluster.sitesByLabel.get(this.topologyKey, domain)];
    return [cluster.sites.get(domain) ?? []].flat();
  }

  describe(domain: string): string {
    return this.topologyKey === undefined ? `node ${domain}` : `${this.topologyKey}=${domain}`;
  }
}
