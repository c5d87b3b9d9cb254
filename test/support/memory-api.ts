// An API server in memory, with only the preconditions that claims rely on. The end-to-end tests show that the real
// one has them.
import { ApiError } from '../../src/kube/api.js';

export class MemoryApi {
  readonly objects = new Map();
  /** Every write, in order, as a watch would carry it. */
  readonly log = [];
  private counter = 0;

  put(path, object) {
    const before = this.objects.get(path);
    const same =
      before &&
      JSON.stringify({ ...object, metadata: { ...object.metadata, resourceVersion: before.metadata.resourceVersion } });
    // A write that changes nothing keeps the version.
    if (same && same === JSON.stringify(before)) return before;
    const stored = JSON.parse(JSON.stringify(object));
    stored.metadata.resourceVersion = String(++this.counter);
    stored.metadata.uid ??= `uid-${this.counter}`;
    this.objects.set(path, stored);
    this.log.push({ path, object: stored, deleted: false });
    return stored;
  }

  remove(path) {
    const object = this.objects.get(path);
    if (this.objects.delete(path)) this.log.push({ path, object, deleted: true });
  }

  handle(method, url, body) {
    const path =
      method === 'POST' && url.endsWith('/leases')
        ? `${url}/${body.metadata.name}`
        : url.replace(/\/(binding|status)$/, '');
    const object = this.objects.get(path);
    if (method === 'GET') return object;
    if (method === 'POST' && url.endsWith('/leases')) {
      if (object) throw new ApiError(409, 'already exists');
      return this.put(path, body);
    }
    if (!object) throw new ApiError(404, 'not found');
    const { uid = object.metadata.uid, resourceVersion = object.metadata.resourceVersion } =
      body.preconditions ?? body.metadata;
    if (uid !== object.metadata.uid || resourceVersion !== object.metadata.resourceVersion)
      throw new ApiError(409, 'conflict');
    if (method === 'DELETE') return this.remove(path);
    if (method === 'PUT') return this.put(path, body);
    if (method === 'PATCH')
      return this.put(path, { ...object, metadata: { ...object.metadata, annotations: body.metadata.annotations } });
    if (object.spec.nodeName) throw new ApiError(409, 'already bound');
    return this.put(path, { ...object, spec: { ...object.spec, nodeName: body.target.name } });
  }
}
