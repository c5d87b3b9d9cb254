import { join } from 'node:path';
import { UserError } from '../api/errors.js';
import { cached, condaInstaller, defaultSearch, isExecutable, type Search } from './cache.js';

export const DEFAULT_KUBERNETES_VERSION = '1.34';

const KUBERNETES = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'] as const;
const PROGRAMS = ['etcd', ...KUBERNETES] as const;

export type Binaries = Readonly<Record<(typeof PROGRAMS)[number], string>>;

/** The control plane's programs, from conda-forge. */
export async function findBinaries(version?: string, search: Search = defaultSearch()): Promise<Binaries> {
  const folder = await findFolder(version, search);
  return Object.fromEntries(PROGRAMS.map((program) => [program, join(folder, program)])) as Binaries;
}

/** A kubelet of the control plane's version. conda-forge installs one with the servers, so it is often there already. */
export async function findKubelet(search: Search = defaultSearch()): Promise<string> {
  const beside = join(await findFolder(undefined, search), 'kubelet');
  if (isExecutable(beside)) return beside;
  const version = versionOf(undefined, search);
  const install = condaInstaller([`kubernetes-node=${version}`]);
  return join(await cached(`kubelet-${version}-${process.arch}`, ['kubelet'], search, install), 'kubelet');
}

function versionOf(given: string | undefined, search: Search): string {
  const wanted = given ?? (search.env.BERTH_KUBERNETES_VERSION || DEFAULT_KUBERNETES_VERSION);
  const version = /^v?(1\.\d+(\.\d+)?)$/.exec(wanted.trim())?.[1];
  if (version === undefined) {
    throw new UserError(`expected a Kubernetes version such as 1.34 or 1.32.3, found "${wanted}"`);
  }
  return version;
}

async function findFolder(given: string | undefined, search: Search): Promise<string> {
  const version = versionOf(given, search);
  const install = condaInstaller([`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd']);
  return cached(`kubernetes-${version}-${process.platform}-${process.arch}`, PROGRAMS, search, install);
}
