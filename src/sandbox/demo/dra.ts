import { deviceClass, DRIVER, resourceSlice } from '../devices.js';
import { allComplete, mostAtOnce } from './gpu.js';
import type { Example } from './stage.js';

const NODE = 'dra-1';

export const dra: Example = {
  name: 'dra',
  title: 'GPUs that DRA serves go to one job at a time too',
  sinceMinor: 34,
  async play(stage) {
    const { admin } = stage.sandbox.plane;
    const slice = resourceSlice(NODE, 4);
    stage.act(`the node ${NODE} joins the cluster, and publishes four devices of the class ${DRIVER}`);
    await stage.sandbox.addNodes([{ name: NODE }]);
    await admin.create(deviceClass());
    await admin.create(slice);
    await stage.apply();

    await allComplete(stage);
    const nodes = new Set(stage.history.flatMap(({ spec }) => spec.nodeName ?? []));
    stage.check(`every job ran on ${NODE}`, nodes.size === 1 && nodes.has(NODE));
    stage.check('it never had two at once', mostAtOnce(stage.history) === 1);
    stage.act(`${NODE} withdraws its devices`);
    await admin.delete({ kind: 'ResourceSlice', name: slice.metadata.name });
  },
};
