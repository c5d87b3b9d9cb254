// The least that an extender with Berth's verbs can do. It watches nothing, keeps no order and ranks no node.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathOf } from '../../src/api/refs.js';
import { Api } from '../../src/kube/api.js';
import { loadCredentials } from '../../src/kube/credentials.js';
import { Leases } from '../../src/kube/leases.js';
import { BERTH_NAMESPACE } from '../../src/sandbox/berth.js';
import { postBinding } from '../../src/scheduling/binding.js';
import { GROUPS_WAITING, NOMINATION_LAG_MS } from '../../src/api/timing.js';
import { Waves } from '../../src/scheduling/waves.js';

const [port, kubeconfig, mode, jobs] = process.argv.slice(2);
const api = new Api(loadCredentials({ kubeconfig }));
const post = (binding, options?) => postBinding(binding, api, options);

/** One job to a node, with a claim before its Binding, in waves. It takes all jobs to be there from the start. */
function slots() {
  const taken = new Set();
  const waves = new Waves();
  const leases = new Leases(api, { namespace: BERTH_NAMESPACE, ownerServiceAccount: '' });
  return {
    filter(_pod, nodes) {
      const node = nodes.find((name) => !taken.has(name));
      taken.add(node);
      return node ? [node] : [];
    },
    async bind(binding) {
      await waves.join(Number(jobs) - taken.size);
      await leases.swap(binding.node, undefined, { annotations: { holder: binding.uid } });
      await post(binding);
    },
  };
}

/** The first of two pods has the other nominated, and each Binding is tried as a dry run. Neither waits for the other. */
async function groups() {
  const unseen = new Map((await api.list('/api/v1/pods')).map(({ metadata }) => [metadata.uid, metadata]));
  const nodeOf = new Map();
  const nominated = new Set();
  return {
    async filter({ metadata: { uid, labels } }, nodes) {
      unseen.delete(uid);
      nominated.delete(uid);
      if (nodes.includes(nodeOf.get(labels.group))) return [nodeOf.get(labels.group)];
      nodeOf.set(labels.group, nodes[0]);
      for (const other of unseen.values()) {
        if (other.labels.group !== labels.group) continue;
        const write = api.patch(pathOf({ ...other, kind: 'Pod' }, 'status'), {
          status: { nominatedNodeName: nodes[0] },
        });
        if (nominated.add(other.uid).size <= GROUPS_WAITING) await write.then(() => sleep(NOMINATION_LAG_MS));
        else write.catch(console.error);
      }
      return [nodes[0]];
    },
    async bind(binding) {
      await post(binding, { dryRun: true });
      await post(binding);
    },
  };
}

const modes = { slots, groups, pass: () => ({ filter: (_pod, nodes) => nodes, bind: post }) };
const { filter, bind } = await modes[mode]();

const verbs = {
  '/filter': async ({ Pod, NodeNames }) => ({ NodeNames: await filter(Pod, NodeNames) }),
  '/prioritize': () => [],
  '/bind': ({ PodName, PodNamespace, PodUID, Node }) =>
    bind({ name: PodName, namespace: PodNamespace, uid: PodUID, node: Node }).then(
      () => ({}),
      (error) => ({ Error: error.message }),
    ),
};

createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
  const verb = verbs[request.url];
  response.end(JSON.stringify(verb ? await verb(await json(request)) : {}));
}).listen(Number(port), '127.0.0.1');
