/** Scripts match on these, so docs/cli.md lists them and none is ever renamed. */
export const CAUSE_CODES = [
  'other-scheduler',
  'misplaced-key',
  'bad-key',
  'gated',
  'held',
  'rule',
  'queue',
  'slots-taken',
  'idle-gpus',
  'too-large',
  'nodes',
  'partner',
  'task',
  'kube-scheduler',
  'violation',
  'ended',
] as const;

/** One thing that is in a pod's way, or that ended it. */
export interface Cause {
  readonly code: (typeof CAUSE_CODES)[number];
  readonly message: string;
  readonly fix: string | null;
}

export function cause(code: Cause['code'], message: string, fix?: string): Cause {
  return { code, message, fix: fix ?? null };
}
