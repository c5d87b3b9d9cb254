import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parseManifests } from '../../src/sandbox/client.js';
import { openingManifest, PAGES } from '../support/docs.js';
import { isServing, priorityClass, until, useCluster } from '../support/harness.js';
import { World } from '../support/world.js';

const c = useCluster();

/** These are read by kustomize and kube-scheduler, and never sent to an API server. */
const FILES = ['Kustomization', 'KubeSchedulerConfiguration'];

const manifests = PAGES.flatMap((page) =>
  [...readFileSync(page, 'utf8').matchAll(/^( *)```yaml\n(.*?)^\1```/gms)]
    .filter(([, , text]) => /^\s*kind:/m.test(text))
    .flatMap(([, , text]) => parseManifests(text))
    .filter(({ kind }) => kind && !FILES.includes(kind))
    .map((manifest) => [page, manifest.kind, manifest.metadata.name, manifest]),
);

test.each(manifests)('the API server and Berth accept %s: %s %s', async (_page, kind, name, manifest) => {
  // Each manifest is tried alone, without the class that its page defines.
  const className = manifest.spec?.priorityClassName;
  if (className && !className.startsWith('system-')) await c.create(priorityClass(className, 1000));
  const created = await c.create({ ...manifest, metadata: { ...manifest.metadata, namespace: undefined } });
  expect(created.metadata.name).toBe(name);
  const template =
    kind === 'Pod' ? created : (created.template ?? (created.spec?.jobTemplate?.spec ?? created.spec)?.template);
  expect(template ? new World().slimmer.pod({ metadata: {}, ...template }).problems : []).toEqual([]);
});

test.each([
  ['gpu', ['sweep', 'sweep']],
  ['gangs', ['distributed', 'distributed']],
  ['pairs', ['nightly', 'nightly']],
  ['colocation', ['cache', 'web']],
  ['defragment', ['large']],
  // The simulated migration never ends, so only the task runs.
  ['tasks', ['orders']],
])('the manifest that begins %s.md runs', async (page, expected) => {
  await c.addNodes({ name: 'gpu-1', gpus: 8 }, { name: 'gpu-2', gpus: 8 }, { name: 'windows-1', os: 'windows' });
  await c.apply(openingManifest(`docs/${page}.md`));
  const running = () => c.pods().filter(isServing);
  await until('its pods run', () => running().length >= expected.length);
  expect(
    running()
      .map(({ metadata }) => metadata.name.split('-')[0])
      .sort(),
  ).toEqual(expected);
});
