import { isAlive } from '../../cache/pod.js';
import { act, NOTHING, warn } from '../../framework/actions.js';
import { wait, type Plugin, type Reconciler } from '../../framework/plugin.js';
import { badKeysOf } from '../../queue/terms.js';

/** kube-scheduler does not call Berth for a gated pod or for one that fits nowhere, so an Event says it too. */
const podKeys: Reconciler = {
  name: 'pod-keys',
  keys(change) {
    if (change.kind !== 'pod') return [];
    const { problems, inert, needs, ours, uid } = change.pod;
    return problems.length > 0 || inert.length > 0 || (ours && needs.contradiction) ? [uid] : [];
  },
  reconcile(uid, { cluster, config }) {
    const pod = cluster.pods.get(uid);
    if (!pod || !isAlive(pod)) return NOTHING;
    const faults = [...pod.problems, ...(pod.ours && pod.needs.contradiction ? [pod.needs.contradiction] : [])];
    const inert = `${pod.inert.join(', ')} has no effect without "schedulerName: ${config.schedulerName}" in the pod's spec`;
    return act(
      ...faults.map((fault) => warn(pod, 'BadKey', fault)),
      ...(pod.inert.length > 0 ? [warn(pod, 'MissingSchedulerName', inert)] : []),
    );
  },
};

const nodeKeys: Reconciler = {
  name: 'node-keys',
  keys: (change) => (change.kind === 'node' && change.node.problems.length > 0 ? [change.node.name] : []),
  reconcile(name, { cluster }) {
    const node = cluster.nodes.get(name);
    if (!node) return NOTHING;
    const target = { kind: 'Node', namespace: '', name, uid: node.uid } as const;
    return act(...node.problems.map((problem) => warn(target, 'BadKey', `${problem}. Berth ignores it until then.`)));
  },
};

const namespaceKeys: Reconciler = {
  name: 'namespace-keys',
  keys: (change) => (change.kind === 'namespace' ? [change.namespace.name] : []),
  reconcile(name, view) {
    const namespace = view.cluster.namespaces.get(name);
    if (!namespace) return NOTHING;
    const problems = badKeysOf(namespace, view);
    return act(...problems.map((problem) => warn(namespace, 'BadKey', `${problem}. Berth ignores it until then.`)));
  },
};

/** A pod with a bad key waits, and is told the fix. */
export const keysPlugin: Plugin = {
  name: 'keys',
  preFilter: ({ problems }) => (problems.length > 0 ? wait(problems.join('; ')) : undefined),
  reconcilers: [podKeys, nodeKeys, namespaceKeys],
};
