import { isServing, type LivePod } from '../pod-watch.js';
import type { Example } from './stage.js';

export const requiredDuringExecution: Example = {
  name: 'required-during-execution',
  title: 'A pod affinity that keeps holding',
  async play(stage) {
    await stage.apply();
    const first = await stage.serving('first-app');
    const second = await stage.serving('second-app');

    const returned = await stage.replace(first);
    stage.check(
      "first-app came back to second-app's node, and nothing was evicted",
      together(returned, second) && isServing(stage.current(second)),
    );

    const node = second.spec.nodeName ?? '';
    await stage.cordon(node, true);
    try {
      const moved = await stage.replace(returned);
      const follower = await stage.serving('second-app', second);
      stage.check('when it could not come back, second-app followed it', together(moved, follower));
    } finally {
      await stage.cordon(node, false);
    }
  },
};

export const colocate: Example = {
  name: 'colocate',
  title: 'A group that shares a node',
  async play(stage) {
    await stage.apply();
    const web = await stage.serving('web');
    const cache = await stage.serving('cache');
    stage.check('web and cache started on one node', together(web, cache));
    stage.check('a new cache pod returned to web', together(await stage.replace(cache), web));
    stage.check('a new web pod returned to cache', together(await stage.replace(web), cache));
  },
};

function together(a: LivePod, b: LivePod): boolean {
  return a.spec.nodeName === b.spec.nodeName;
}
