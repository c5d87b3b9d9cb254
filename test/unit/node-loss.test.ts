import { expect, test } from '@jest/globals';
import { isMassNodeLoss, massNodeLossEnd } from '../../src/lifecycle/node-loss.js';
import { nodes } from '../support/manifests.js';
import { World } from '../support/world.js';

function losing(lost: number, all: number) {
  const world = new World().addNodes(nodes('node', all));
  for (const { name } of nodes('node', lost)) world.setNodeReady(name, false, 600);
  return world;
}

test.each([
  [0, 0, false],
  [0, 1, false],
  [1, 1, true],
  [1, 2, false],
  [2, 2, true],
  [2, 3, false],
  [3, 3, true],
  [3, 5, true],
  [3, 6, false],
  [10, 20, false],
  [11, 20, true],
  [54, 100, false],
  [55, 100, true],
])('%d of %d nodes are a mass loss: %s', (lost, all, expected) => {
  expect(isMassNodeLoss(losing(lost, all).cluster)).toBe(expected);
});

test('a mass loss ends with the node whose return brings it under the limit', () => {
  const world = losing(5, 5);
  const ends = [40, 30, 20, 10, 0].map((secondsAgo, index) => {
    world.setNodeReady(`node-${index + 1}`, true, secondsAgo);
    return (massNodeLossEnd(world.cluster) - world.now) / 1000;
  });
  expect(ends).toEqual([Infinity, Infinity, -20, -20, -20]);
});

test('one node that keeps coming back is no sign of a mass loss', () => {
  expect(massNodeLossEnd(losing(1, 5).setNodeReady('node-2', true, 1).cluster)).toBe(0);
});
