// What the run needs of the machine, and the one folder that it writes there.
import { join } from 'node:path';
import { UserError } from '../../../src/api/errors.js';
import { isExecutable, onPath } from '../../../src/sandbox/cache.js';
import { ROOT } from '../../support/tools.js';

/** The images, and the logs of the last run. */
export const OUTPUT = join(ROOT, 'node_modules/.cache/berth-nodes');
export const CNI_PLUGINS = '/usr/lib/cni';

const PACKAGE_OF: Readonly<Record<string, string>> = {
  buildah: 'buildah',
  busybox: 'busybox-static',
  containerd: 'containerd',
  ip: 'iproute2',
  runc: 'runc',
  unshare: 'util-linux',
};

export function checkMachine(): void {
  if (process.platform !== 'linux' || process.getuid?.() !== 0) {
    throw new UserError('These tests need root on Linux: they make namespaces and run kubelets in them.');
  }
  const missing = Object.entries(PACKAGE_OF).flatMap(([program, name]) => (onPath(program, process.env) ? [] : name));
  if (!isExecutable(join(CNI_PLUGINS, 'ptp'))) missing.push('containernetworking-plugins');
  if (missing.length > 0) throw new UserError(`These tests need more programs: apt-get install ${missing.join(' ')}`);
}
