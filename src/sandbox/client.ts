import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import type { Labels, Manifest, Metadata } from '../api/manifest.js';
import { SANDBOX } from '../api/timing.js';
import { withQuery, type Api } from '../kube/api.js';

/** An object of any kind, as a user writes it. */
export interface KubeObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: Metadata;
  readonly [field: string]: unknown;
}

export interface Address {
  readonly kind: string;
  readonly name?: string | undefined;
  /** Ignored for kinds that have none. Without it, a list covers every namespace. */
  readonly namespace?: string | undefined;
}

interface Resource {
  readonly prefix: string;
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

export function parseManifests(text: string): KubeObject[] {
  return parseAllDocuments(text).flatMap((document) => {
    if (document.errors[0]) throw document.errors[0];
    return (document.toJS({ maxAliasCount: -1 }) as KubeObject | null) ?? [];
  });
}

export function readManifests(file: string | URL): KubeObject[] {
  return parseManifests(readFileSync(file, 'utf8'));
}

export function selectorOf(labels: Labels): string | undefined {
  const terms = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return terms.join(',') || undefined;
}

/** Reads and writes objects of any kind that the API server has, as kubectl does. */
export class Client {
  private resources: Promise<Resource[]> | undefined;

  constructor(readonly api: Api) {}

  /** A field that the API server does not know is an error, so a typo cannot pass unseen. */
  async create<T = KubeObject>(object: KubeObject, namespace = 'default'): Promise<T> {
    const path = await this.path({ kind: object.kind, namespace: object.metadata.namespace ?? namespace });
    return this.api.create<T>(withQuery(path, { fieldValidation: 'Strict' }), object);
  }

  async get<T = KubeObject>(address: Address): Promise<T | undefined> {
    return this.api.find<T>(await this.path(address));
  }

  async list<T extends Manifest = KubeObject>(address: Address, labels: Labels = {}): Promise<T[]> {
    return this.api.list<T>(await this.path(address), { labelSelector: selectorOf(labels) });
  }

  /** A strategic merge patch. */
  async patch<T = KubeObject>(address: Address, patch: object, subresource?: string): Promise<T> {
    return this.api.patch<T>((await this.path(address)) + (subresource ? `/${subresource}` : ''), patch);
  }

  /** Without a name, every object of the kind. What they own goes too, which for a Job is not the API's default. */
  async delete(address: Address, options: object = {}): Promise<void> {
    const body = { propagationPolicy: 'Background', ...options };
    await this.api.request('DELETE', await this.path(address), body, { timeoutMs: SANDBOX.slowMs });
  }

  async path({ kind, name, namespace }: Address): Promise<string> {
    const resource = await this.resource(kind);
    const scope = resource.namespaced && namespace ? `/namespaces/${namespace}` : '';
    return `${resource.prefix}${scope}/${resource.name}${name === undefined ? '' : `/${encodeURIComponent(name)}`}`;
  }

  async isNamespaced(kind: string): Promise<boolean> {
    return (await this.resource(kind)).namespaced;
  }

  private async resource(kind: string): Promise<Resource> {
    const find = (all: Resource[] | undefined): Resource | undefined => all?.find((each) => each.kind === kind);
    // A miss asks again, because a kind may have been added since.
    const resource = find(await this.resources?.catch(() => [])) ?? find(await (this.resources = this.discover()));
    if (!resource) throw new Error(`the API server has no kind ${kind}`);
    return resource;
  }

  private async discover(): Promise<Resource[]> {
    const { groups } = await this.api.request<{ groups: { preferredVersion: { groupVersion: string } }[] }>(
      'GET',
      '/apis',
    );
    const prefixes = ['/api/v1', ...groups.map((group) => `/apis/${group.preferredVersion.groupVersion}`)];
    const lists = prefixes.map(async (prefix) => {
      const { resources } = await this.api.request<{ resources: Omit<Resource, 'prefix'>[] }>('GET', prefix);
      return resources.filter(({ name }) => !name.includes('/')).map((resource) => ({ ...resource, prefix }));
    });
    return (await Promise.all(lists)).flat();
  }
}
