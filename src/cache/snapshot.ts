import type { Cluster } from './cluster.js';
import type { Pod } from './pod.js';
import { Site } from './node-info.js';

/** The cluster with some pods moved, for asking "what if". The cluster itself is never changed. */
export class Seating {
  private readonly moved = new Map<string, string | undefined>();
  private readonly sites = new Map<string, Site>();

  constructor(
    readonly cluster: Cluster,
    private readonly parent?: Seating,
  ) {}

  site(name: string): Site | undefined {
    const own = this.sites.size > 0 ? this.sites.get(name) : undefined;
    return own ?? (this.parent ? this.parent.site(name) : this.cluster.sites.get(name));
  }

  seatOf(pod: Pod): string | undefined {
    if (this.moved.has(pod.uid)) return this.moved.get(pod.uid);
    return this.parent ? this.parent.seatOf(pod) : this.cluster.seatOf(pod.uid);
  }

  siteOf(pod: Pod): Site | undefined {
    const seat = this.seatOf(pod);
    return seat === undefined ? undefined : this.site(seat);
  }

  isMoved(uid: string): boolean {
    return this.moved.has(uid) || (this.parent?.isMoved(uid) ?? false);
  }

  /** The names of the nodes that differ from the cluster's. */
  *touched(): Iterable<string> {
    if (this.parent) yield* this.parent.touched();
    yield* this.sites.keys();
  }

  /** These sites as they are here. */
  *resolve(sites: Iterable<Site>): Iterable<Site> {
    for (const site of sites) yield this.site(site.name) ?? site;
  }

  allSites(): Iterable<Site> {
    return this.resolve(this.cluster.sites.values());
  }

  seat(pod: Pod, node: string): void {
    this.unseat(pod);
    this.moved.set(pod.uid, node);
    this.own(node)?.add(pod);
  }

  unseat(pod: Pod): void {
    const seat = this.seatOf(pod);
    if (seat === undefined) return;
    this.moved.set(pod.uid, undefined);
    this.own(seat)?.remove(pod.uid);
  }

  private own(name: string): Site | undefined {
    const site = this.site(name);
    if (site && !this.sites.has(name)) this.sites.set(name, new Site(site.node, site));
    return this.sites.get(name);
  }
}
