// The order of one attempt's requests, and what a failure half-way leaves. The API server here is a stub.
import { expect, test } from '@jest/globals';
import { attemptEviction } from '../../src/controller/eviction.js';
import type { Executor } from '../../src/controller/executor.js';
import type { Runtime } from '../../src/controller/runtime.js';
import { ApiError } from '../../src/kube/api.js';
import { messageOf } from '../../src/api/errors.js';
import type { Action } from '../../src/framework/actions.js';
import { World } from '../support/world.js';

const BUDGET = new ApiError(429, "Cannot evict pod as it would violate the pod's disruption budget.");

interface Script {
  /** The steps that fail. */
  readonly errors?: Record<string, Error>;
  readonly wanted?: boolean;
  readonly leader?: boolean;
}

/** Evicts a and b, with c to follow later. A pod is named by the UID in its precondition. The last step is the outcome. */
async function steps({ errors = {}, wanted = true, leader = true }: Script): Promise<string> {
  const world = new World();
  const [a, b, c] = [world.addPod('a'), world.addPod('b'), world.addPod('c')];
  const log: string[] = [];
  const step = (name: string) => (log.push(name), errors[name] ? Promise.reject(errors[name]) : Promise.resolve());
  const create = (path: string, body: { deleteOptions: { preconditions: { uid: string } } }) =>
    step(`${path.endsWith('/eviction?dryRun=All') ? 'try' : 'evict'} ${body.deleteOptions.preconditions.uid}`);
  const runtime = {
    config: world.config,
    cluster: world.cluster,
    api: { create },
    leases: { read: () => Promise.resolve(undefined), swap: () => step('ledger') },
    log: { info: () => undefined },
    signal: new AbortController().signal,
    now: () => world.now,
    isFresh: () => true,
    isLeader: () => leader,
  };
  const perform = async (actions: Action[]) => {
    for (const action of actions)
      await step(action.kind === 'event' ? `${action.reason} ${action.target.name}` : 'record');
  };
  const attempt = {
    finding: { key: 'group', reason: 'group-move' as const, pod: a, message: '', remedy: () => ({}) },
    eviction: { victims: [a, b], later: [c], why: '', record: [{ kind: 'mark' as const, target: c }] },
    onset: undefined,
    stillWanted: () => Promise.resolve(wanted),
    evicted: () => undefined,
  };
  const outcome = attemptEviction(attempt, runtime as unknown as Runtime, { perform } as unknown as Executor);
  log.push(await outcome.catch(messageOf));
  return log.join(', ');
}

const TRIED = 'try a, try b, try c';

test.each<[string, Script, string]>([
  [
    'all are dry-run, and all is recorded, before any goes',
    {},
    `${TRIED}, record, ledger, evict a, Evicted a, evict b, Evicted b, evicted`,
  ],
  [
    'a budget of one that would go later stops all',
    { errors: { 'try c': BUDGET } },
    `${TRIED}, EvictionBlocked c, EvictionBlocked a, budget`,
  ],
  ['an overloaded server is not a budget', { errors: { 'try a': new ApiError(429, 'slow down') } }, 'try a, slow down'],
  ['a violation that was cured meanwhile evicts nothing', { wanted: false }, `${TRIED}, outdated`],
  [
    'nor does losing the race for the ledger',
    { errors: { ledger: new ApiError(409, 'conflict') } },
    `${TRIED}, record, ledger, conflict`,
  ],
  ['nor a replica that no longer leads', { leader: false }, `${TRIED}, record, ledger, outdated`],
  [
    'a pod that was evicted is told so although the next has gone',
    { errors: { 'evict b': new ApiError(404, 'not found') } },
    `${TRIED}, record, ledger, evict a, Evicted a, evict b, not found`,
  ],
])('%s', async (_title, script, expected) => {
  expect(await steps(script)).toBe(expected);
});
