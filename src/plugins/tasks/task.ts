import { LRUCache } from 'lru-cache';
import { parse } from 'yaml';
import { z } from 'zod';
import { parseDuration } from '../../api/duration.js';
import { messageOf } from '../../api/errors.js';
import type { Labels } from '../../api/manifest.js';

export interface Task {
  readonly source:
    | { readonly kind: 'command'; readonly command: readonly string[] }
    | { readonly kind: 'template'; readonly name: string };
  readonly container: string | undefined;
  /** The init containers that a copy keeps. Undefined keeps all. */
  readonly initContainers: readonly string[] | undefined;
  /** The volumes whose claims a copy keeps. Undefined keeps those that its containers mount. */
  readonly volumes: readonly string[] | undefined;
  readonly labels: Labels;
  readonly annotations: Labels;
  readonly timeout: number | undefined;
}

const DURATION = 'expected a duration such as 10m';
const strings = z.record(z.string(), z.string({ error: 'expected text' }), { error: 'expected a map' });
const name = z.string({ error: 'expected a name' }).min(1);
const names = z.array(name, { error: 'expected a list of names in brackets' });

const schema = z.strictObject(
  {
    /** A list, which runs in a copy of the workload's own container. */
    command: z
      .array(z.string({ error: 'expected text; put it in quotes' }), {
        error: 'expected a list, as in [./migrate, --up]',
      })
      .min(1)
      .optional(),
    /** In place of `command`: the name of a PodTemplate in the same namespace. */
    template: name.optional(),
    /**
     * With `command`: the container to copy. By default it is the one that `kubectl.kubernetes.io/default-container`
     * names, or else the first.
     */
    container: name.optional(),
    /**
     * With `command`: the init containers and native sidecars to keep. Leave out any that waits for the task. By
     * default all are kept, except that `run-after-ready` drops those that mount a claim for writing.
     */
    initContainers: names.optional(),
    /**
     * With `command`: the volumes whose claims to keep. By default those that it mounts are kept, and `[]` keeps none.
     */
    volumes: names.optional(),
    /** Added to the task's pod, as for a NetworkPolicy. */
    labels: strings.default({}),
    /** Added to the task's pod, as to turn off sidecar injection. */
    annotations: strings.default({}),
    /** Such as `10m`, counted from the start of the Job. By default there is no limit. */
    timeout: z
      .string({ error: DURATION })
      .refine((text) => (parseDuration(text) ?? 0) > 0, { error: DURATION })
      .optional(),
  },
  {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `unknown field ${issue.keys.join(', ')}; use command, template, container, initContainers, volumes, labels, annotations or timeout`
        : 'expected a map, as in "command: [./migrate, --up]"',
  },
);

/** Every update of every replica brings the same text again. */
const parsed = new LRUCache<string, Task | string>({ max: 1000, memoMethod: readTask });

/** The task, or what is wrong with it. */
export function parseTask(text: string): Task | string {
  return parsed.memo(text);
}

function readTask(text: string): Task | string {
  let value: unknown;
  try {
    // Every scalar is read as text, so that [sleep, 010] and [true] mean what they say.
    value = parse(text, { schema: 'failsafe', logLevel: 'error' });
  } catch (error) {
    return `is not valid YAML (${messageOf(error).split(/:?\n/)[0] ?? ''})`;
  }
  const result = schema.safeParse(value);
  if (!result.success) {
    const faults = result.error.issues.map(({ path, message }) => [...path.slice(0, 1), message].join(': '));
    return `is not a valid task (${faults.join('; ')})`;
  }
  const { command, template, container, initContainers, volumes, labels, annotations, timeout } = result.data;
  const rest = {
    container,
    initContainers,
    volumes,
    labels,
    annotations,
    timeout: timeout === undefined ? undefined : parseDuration(timeout),
  };
  if (command && template) return 'has both command and template; keep one';
  if (command) return { source: { kind: 'command', command }, ...rest };
  if (template && (volumes ?? initContainers)) {
    return `has ${volumes ? 'volumes' : 'initContainers'}, which works only with command; put them in the PodTemplate`;
  }
  if (template) return { source: { kind: 'template', name: template }, ...rest };
  return 'has neither command nor template; add one';
}
