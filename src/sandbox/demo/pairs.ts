import type { Labels } from '../../api/manifest.js';
import type { KubeObject } from '../client.js';
import { conditionOf, hasEnded, isServing, type LivePod } from '../pod-watch.js';
import type { Example, Stage } from './stage.js';

export const pairByTemplate: Example = {
  name: 'pair-template',
  title: 'A Linux client and its Windows server, as one Job',
  async play(stage) {
    await stage.apply();
    await runsWhole(stage, { 'job-name': 'nightly' });

    stage.act('the same Job again, but this time its server crashes');
    const longer = JSON.parse(JSON.stringify(stage.manifest('Job')).replace(/sleep \d+/, 'sleep 600')) as KubeObject;
    await stage.create({ ...longer, metadata: { name: 'unlucky' } });
    const { client, server } = await started(stage, { 'job-name': 'unlucky' });
    await stage.sandbox.kubelet.finish(server, 1);
    const ended = await stage.until(
      'the client has ended',
      () => hasEnded(stage.current(client)) && stage.current(client),
    );
    stage.check(
      'the client failed with its server',
      ended.status.phase === 'Failed' && conditionOf(ended, 'berth.scheduler/PartnerFailed')?.status === 'True',
    );
  },
};

export const pairByLabels: Example = {
  name: 'pair-labels',
  title: 'A pair of two pods that you create yourself',
  async play(stage) {
    await stage.apply();
    await runsWhole(stage, { 'berth.scheduler/role': 'client' });
  },
};

async function started(stage: Stage, clientLabels: Labels): Promise<{ client: LivePod; server: LivePod }> {
  const client = await stage.until('the client has started', () =>
    stage.pods(clientLabels).find((pod) => pod.status.podIP),
  );
  const name = client.metadata.annotations?.['berth.scheduler/peer-name'];
  const server = stage.history.findLast((pod) => pod.metadata.name === name);
  if (!server) throw new Error(`the client ${client.metadata.name} names no server`);
  return { client, server };
}

async function runsWhole(stage: Stage, clientLabels: Labels): Promise<void> {
  const { client, server } = await started(stage, clientLabels);
  await stage.until('the client has succeeded', () => stage.current(client)?.status.phase === 'Succeeded');
  await stage.until('the server has been stopped', () => !stage.current(server));
  stage.check('the server ran on Windows and the client did not', onWindows(server) && !onWindows(client));
  stage.check(
    "the client was placed once the server was Ready, with the server's address",
    client.metadata.annotations?.['berth.scheduler/peer-ip'] === server.status.podIP &&
      stage.inOrder(
        (pod) => pod.metadata.uid === server.metadata.uid && isServing(pod),
        (pod) => pod.metadata.uid === client.metadata.uid && pod.spec.nodeName,
      ),
  );
  stage.check(
    'the server was stopped when the client had succeeded',
    stage.inOrder(
      (pod) => pod.metadata.uid === client.metadata.uid && hasExitedWell(pod),
      (pod) => pod.metadata.uid === server.metadata.uid && pod.metadata.deletionTimestamp,
    ),
  );
}

/** Berth goes by the containers, and the phase follows them a moment later. */
function hasExitedWell({ status }: LivePod): boolean {
  return status.containerStatuses?.every(({ state }) => state?.terminated?.exitCode === 0) ?? false;
}

function onWindows({ spec }: LivePod): boolean {
  return spec.nodeName?.startsWith('windows-') ?? false;
}
