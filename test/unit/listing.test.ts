import { expect, test } from '@jest/globals';
import { investigate } from '../../src/cli/explain.js';
import { ApiError } from '../../src/kube/api.js';
import { Listing } from '../../src/kube/listing.js';
import { World } from '../support/world.js';

test.each([
  ['adopts it, if it is taken once', false, 1],
  ['stays as it is, if it follows the cluster', true, 0],
])('when a pod that it lacks is explained, a listing %s', async (_, follows, size) => {
  const world = new World();
  const { config, plugins, slimmer } = world;
  world.addPod('train', { gpus: 1 });
  const api = {
    listPages: async () => '1',
    list: async () => [],
    find: async (path) => (path.endsWith('/pods/train') ? world.rawPod('train') : undefined),
  };
  const listing = await Listing.take(api, slimmer, plugins, { namespace: 'test', berthNamespace: 'berth-system' });
  if (follows) await listing.follow(AbortSignal.abort());
  const session = { api, namespace: 'test', look: async () => ({ config, slimmer, listing, notes: [] }) };
  expect(await investigate({ name: 'train' }, session, plugins)).toMatchObject({ name: 'train', state: 'waiting' });
  expect(listing.cluster.pods.size).toBe(size);
});

test('a listing that begins while the API server is starting fails, and does not take its refusals for missing rights', async () => {
  const { plugins, slimmer } = new World();
  let calls = 0;
  const answer = (value) => (++calls <= 3 ? Promise.reject(new ApiError(403, 'forbidden')) : Promise.resolve(value));
  const api = { listPages: () => answer('1'), find: () => answer({}) };
  await expect(
    Listing.take(api, slimmer, plugins, { namespace: 'test', berthNamespace: 'berth-system' }),
  ).rejects.toThrow('may not list pods');
});
