import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseBody } from '../../src/extender/json.js';
import { BadRequest } from '../../src/extender/limits.js';
import { parseNodeCall, parsePreemptCall } from '../../src/extender/wire.js';

const parsed = (Pod) => parseNodeCall({ Pod, NodeNames: [] }).pod;

test('a pod keeps its resource claims, and at every level the fields that the schema does not know', () => {
  const pod = {
    kind: 'Pod',
    metadata: {
      name: 'p',
      generateName: 'p-',
      ownerReferences: [{ apiVersion: 'v1', kind: 'K', name: 'o', uid: 'u' }],
    },
    spec: {
      runtimeClassName: 'windows',
      containers: [{ name: 'c', image: 'app', resources: { claims: [{ name: 'a' }] }, ports: [{ containerPort: 80 }] }],
      resourceClaims: [
        { name: 'a', resourceClaimName: 'shared' },
        { name: 'b', resourceClaimTemplateName: 'own' },
      ],
    },
    status: { qosClass: 'Burstable', resourceClaimStatuses: [{ name: 'b', resourceClaimName: 'p-b-x' }] },
  };
  expect(parsed(pod)).toMatchObject(pod);
});

test.each([
  [{ spec: { resourceClaims: [{ name: 'a', resourceClaimName: 1 }] } }, 'resourceClaims.0.resourceClaimName'],
  [{ spec: {}, status: { resourceClaimStatuses: [{}] } }, 'resourceClaimStatuses.0.name'],
])('a malformed resource claim is refused: %j', (fields, path) => {
  expect(() => parsed({ metadata: { name: 'p' }, ...fields })).toThrow(path);
});

/** Padded, so that its nodes and victims are parsed one at a time. */
const parseLong = (text) => parseBody(Buffer.from(text.padEnd(110_000)));

test('a long body means what JSON.parse says it means', () => {
  const name = fc.string({ minLength: 1, unit: fc.constantFrom(...'{}[],:"\\é') });
  const objects = fc.array(fc.record({ spec: fc.jsonValue(), metadata: fc.record({ name, uid: name }) }));
  const Pod = { metadata: { name: 'p' }, spec: { containers: [{ name: 'c' }] } };
  const property = fc.property(objects, objects, fc.nat(2), (items, Pods, indent) => {
    const text = JSON.stringify({ Nodes: { items }, Pod, NodeNameToVictims: { a: { Pods } } }, null, indent);
    const [body, expected] = [parseLong(text), JSON.parse(text)];
    expect(JSON.stringify(body)).toBe(JSON.stringify(expected));
    expect(parseNodeCall(body).names).toEqual(parseNodeCall(expected).names);
    expect(parsePreemptCall(body)).toEqual(parsePreemptCall(expected));
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test.each(['{"Nodes":{"items":[{"a":}]}}', '{"Nodes":{"items":[{},]}}', '{"Nodes":{"items":[{"a":[', 'null'])(
  'a long body that is malformed is a bad request: %s',
  (text) => expect(() => parseNodeCall(parseLong(text))).toThrow(BadRequest),
);
