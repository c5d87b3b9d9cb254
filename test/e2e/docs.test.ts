import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parseManifests } from '../../src/sandbox/client.js';
import { PAGES } from '../support/docs.js';
import { priorityClass, useCluster } from '../support/harness.js';
import { World } from '../support/world.js';

const c = useCluster({ berth: false });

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
