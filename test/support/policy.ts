import type { Cluster } from './cluster.js';
import { pod } from './manifests.js';
import { until } from './until.js';

/**
 * Has an admission policy refuse requests until the test ends: `{ 'CREATE pods/binding': 'name-of-the-pod' }`.
 * `onlyIf` narrows them, in CEL.
 */
export async function deny(c: Cluster, requests: Record<string, string>, onlyIf = 'true'): Promise<void> {
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const metadata = { name: `deny-${c.namespace}` };
  const resources = ['pods', 'pods/binding', 'pods/status'];
  const resourceRules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources }];
  const denied = Object.entries({ ...requests, 'CREATE pods': metadata.name }).map(
    ([request, name]) => `${request} ${name}`,
  );
  const subresource = "(request.?subResource.orValue('') == '' ? '' : '/' + request.subResource)";
  const isNamed = `request.operation + ' pods' + ${subresource} + ' ' + request.name in ${JSON.stringify(denied)}`;
  const expression = `!(${isNamed} && (request.name == '${metadata.name}' || ${onlyIf}))`;
  await c.create({
    apiVersion,
    kind: 'ValidatingAdmissionPolicy',
    metadata,
    spec: { matchConstraints: { resourceRules }, validations: [{ expression }] },
  });
  await c.create({
    apiVersion,
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata,
    spec: { policyName: metadata.name, validationActions: ['Deny'] },
  });
  const probe = () => c.api.create(`/api/v1/namespaces/${c.namespace}/pods?dryRun=All`, pod(metadata.name));
  await until('the policy is in force', () =>
    probe().then(
      () => false,
      ({ code }) => code === 422,
    ),
  );
}
