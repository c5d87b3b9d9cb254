// The server of `berth ui`, fed by a cluster in memory.
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { UserError } from '../../src/api/errors.js';
import { close, listen } from '../../src/extender/listen.js';
import { explainPod } from '../../src/report/explain.js';
import { uiApp } from '../../src/ui/app.js';
import type { Reading } from '../../src/ui/picture.js';
import type { NoPicture } from '../../src/ui/protocol.js';
import { MAIN } from './tools.js';
import type { World } from './world.js';

export const TOKEN = 'test-token';

/** A test changes the world, or `state`, and the next answer shows it. */
export async function serveWorld(world: World, initial: Partial<Reading> | NoPicture = {}) {
  const source = {
    server: 'cluster.example.com:6443',
    read() {
      const { cluster, config, plugins } = world;
      const whole = { gaps: new Map(), notes: [], events: [], berthRuns: true, fault: null };
      return { kind: 'reading', cluster, config, plugins, ...whole, ...ui.state } as Reading | NoPicture;
    },
    async explain({ namespace, name }) {
      const pod = world.cluster.pods.get(name);
      if (!pod) throw new UserError(`there is no pod ${name} in namespace ${namespace}`);
      return explainPod(pod, { raw: world.rawPod(name), owners: [], events: [] }, world.view, new Map());
    },
  };
  const app = uiApp(source, TOKEN, join(MAIN, '../../ui/page'));
  const server = await listen(app, { flag: '--listen', host: '127.0.0.1', port: 0 });
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const stop = async () => (server.listening ? close(server, 0) : undefined);
  const ui = { origin, url: `${origin}/?token=${TOKEN}`, state: initial, stop };
  return ui;
}
