// The least that an extender with Berth's verbs can do: pass every node, score none, and bind.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { Api } from '../../src/kube/api.js';
import { loadCredentials } from '../../src/kube/credentials.js';
import { postBinding } from '../../src/scheduling/binding.js';

const [port, kubeconfig] = process.argv.slice(2);
const api = new Api(loadCredentials({ kubeconfig }));

const verbs = {
  '/filter': ({ NodeNames }) => ({ NodeNames }),
  '/prioritize': () => [],
  '/bind': ({ PodName, PodNamespace, PodUID, Node }) =>
    postBinding({ name: PodName, namespace: PodNamespace, uid: PodUID, node: Node }, api).then(
      () => ({}),
      (error) => ({ Error: error.message }),
    ),
};

createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
  const verb = verbs[request.url];
  response.end(JSON.stringify(verb ? await verb(await json(request)) : {}));
}).listen(Number(port), '127.0.0.1');
