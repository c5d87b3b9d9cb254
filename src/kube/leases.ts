import type { Labels, Manifest, OwnerReference, RawLease } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import type { Api, CallOptions } from './api.js';

export interface LeaseContent {
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly spec?: object;
}

export interface Revisioned {
  readonly uid?: string | undefined;
  readonly resourceVersion?: string | undefined;
}

/** The Leases in Berth's namespace, which are written only by compare-and-swap. A lost race is a 409 or a 404. */
export class Leases {
  private owners: readonly OwnerReference[] | undefined;

  constructor(
    private readonly api: Pick<Api, 'request' | 'find'>,
    private readonly settings: { readonly namespace: string; readonly ownerServiceAccount: string },
  ) {}

  read(name: string, options?: CallOptions): Promise<RawLease | undefined> {
    return this.api.find(this.path(name), options);
  }

  /** Replaces the Lease as it was read, or creates it if there was none. */
  async swap(
    name: string,
    read: Revisioned | undefined,
    { spec = {}, ...content }: LeaseContent,
    options?: CallOptions,
  ): Promise<RawLease> {
    // Without the UID, an update would bring a deleted Lease back.
    const identity = { name, uid: read?.uid, resourceVersion: read?.resourceVersion };
    const lease = { metadata: { ...identity, ...content, ownerReferences: await this.ownerReferences(options) }, spec };
    return this.api.request(read ? 'PUT' : 'POST', this.path(read && name), lease, options);
  }

  async remove(name: string, { uid, resourceVersion }: Revisioned): Promise<void> {
    await this.api.request('DELETE', this.path(name), { preconditions: { uid, resourceVersion } });
  }

  private path(name: string | undefined): string {
    return pathOf({ kind: 'Lease', namespace: this.settings.namespace, name });
  }

  private async ownerReferences(options?: CallOptions): Promise<readonly OwnerReference[]> {
    const { namespace, ownerServiceAccount: name } = this.settings;
    if (name === '' || this.owners) return this.owners ?? [];
    const account = await this.api.request<Manifest>(
      'GET',
      pathOf({ kind: 'ServiceAccount', namespace, name }),
      undefined,
      options,
    );
    return (this.owners = [{ apiVersion: 'v1', kind: 'ServiceAccount', name, uid: account.metadata.uid ?? '' }]);
  }
}
