import { parseDuration } from '../api/duration.js';
import { CONFIGURED, isKey, KEYS, nearestKey, parseBoolean, PREFIX, type Key, type Place } from '../api/keys.js';
import type { Template } from '../api/manifest.js';
import { parseTask, type Task } from './task.js';

export type Role = 'client' | 'server';

export type PairIntent =
  | { readonly form: 'template'; readonly role: 'client'; readonly template: string }
  | { readonly form: 'made'; readonly role: 'server' }
  | { readonly form: 'labels'; readonly role: Role; readonly name: string };

export interface GroupIntent {
  readonly name: string;
  readonly size: number | undefined;
  /** Undefined for one node. */
  readonly topologyKey: string | undefined;
}

/** What a pod's Berth keys ask for. */
export interface Intent {
  readonly gpuJob?: boolean | undefined;
  readonly pair?: PairIntent | undefined;
  readonly startTimeout?: number | undefined;
  readonly group?: GroupIntent | undefined;
  readonly requiredDuringExecution?: 'true' | 'strict' | undefined;
  readonly noEvict?: boolean | undefined;
  readonly runOnce?: Task | undefined;
  readonly runAfterReady?: Task | undefined;
  /** Each names a key and its fix. A pod with any is neither placed nor evicted. */
  readonly problems: readonly string[];
  /** Keys that do nothing because another scheduler has the pod. */
  readonly inert: readonly string[];
}

export const NO_INTENT: Intent = { problems: [], inert: [] };

const UNDER_ANY_SCHEDULER: readonly Key[] = ['required-during-execution', 'no-evict', 'gpu-job'];
const OBJECT_NAME = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;
const LABEL_KEY = /^([a-z0-9]([-a-z0-9.]*[a-z0-9])?\/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?$/;

export function parseIntent({ metadata, spec }: Template, ours: boolean): Intent {
  const keys = new KeyReader(ours);
  keys.collect('label', Object.entries(metadata?.labels ?? {}));
  keys.collect('annotation', Object.entries(metadata?.annotations ?? {}));
  keys.collect('scheduling gate', spec.schedulingGates?.map(({ name }) => [name, '']) ?? []);
  const gated = spec.readinessGates?.some(({ conditionType }) => conditionType === CONFIGURED) ?? false;
  if (keys.empty && !gated) return NO_INTENT;
  if (gated && ours && !keys.has('run-after-ready')) {
    keys.problems.push(`the readiness gate ${CONFIGURED} needs the annotation ${PREFIX}run-after-ready`);
  }
  return {
    gpuJob: keys.read('gpu-job', parseBoolean, '"true" or "false"'),
    pair: readPair(keys),
    startTimeout: keys.read('start-timeout', (text) => parseDuration(text) || undefined, 'a duration such as 30m'),
    group: readGroup(keys),
    requiredDuringExecution:
      keys.read('required-during-execution', parseMode, '"true", "strict" or "false"') || undefined,
    noEvict: keys.read('no-evict', parseBoolean, '"true" or "false"'),
    runOnce: readTask(keys, 'run-once', spec),
    runAfterReady: readTask(keys, 'run-after-ready', spec),
    problems: keys.problems,
    inert: keys.inert,
  };
}

class KeyReader {
  readonly problems: string[] = [];
  readonly inert: string[] = [];
  private readonly values = new Map<Key, string>();

  constructor(private readonly ours: boolean) {}

  get empty(): boolean {
    return this.values.size + this.problems.length + this.inert.length === 0;
  }

  collect(place: Place, entries: readonly (readonly [string, string])[]): void {
    for (const [full, value] of entries) {
      if (!full.startsWith(PREFIX)) continue;
      const name = full.slice(PREFIX.length);
      if (!isKey(name)) {
        const guess = nearestKey(name);
        this.problems.push(
          `the ${place} ${full} is unknown; ${guess ? `did you mean ${PREFIX}${guess}?` : 'remove it'}`,
        );
      } else if (KEYS[name] !== place) {
        const fix =
          KEYS[name] === 'condition'
            ? 'is a condition that Berth writes; remove it'
            : `belongs in the ${KEYS[name]}s; move it`;
        this.problems.push(`the ${place} ${full} ${fix}`);
      } else if (this.ours || UNDER_ANY_SCHEDULER.includes(name)) this.values.set(name, value);
      else this.inert.push(full);
    }
  }

  has(key: Key): boolean {
    return this.values.has(key);
  }

  text(key: Key): string | undefined {
    return this.values.get(key);
  }

  read<T>(key: Key, parse: (text: string) => T | undefined, expected: string): T | undefined {
    const text = this.values.get(key);
    if (text === undefined) return undefined;
    const value = parse(text.trim());
    if (value === undefined) this.fault(key, `is ${JSON.stringify(text.slice(0, 64))}; set it to ${expected}`);
    return value;
  }

  require(key: Key, needed: Key): void {
    if (this.has(key) && !this.has(needed)) this.fault(key, `needs the ${KEYS[needed]} ${PREFIX}${needed}; add it`);
  }

  fault(key: Key, text: string): void {
    this.problems.push(`the ${KEYS[key]} ${PREFIX}${key} ${text}`);
  }
}

function matching(pattern: RegExp): (text: string) => string | undefined {
  return (text) => (pattern.test(text) ? text : undefined);
}

function parseMode(text: string): 'true' | 'strict' | false | undefined {
  return text.toLowerCase() === 'strict' ? 'strict' : parseBoolean(text) && 'true';
}

function parseRole(text: string): Role | undefined {
  const role = text.toLowerCase();
  return role === 'client' || role === 'server' ? role : undefined;
}

function readPair(keys: KeyReader): PairIntent | undefined {
  const template = keys.read(
    'server-template',
    matching(OBJECT_NAME),
    "the name of a PodTemplate in the pod's namespace",
  );
  const name = keys.read('pair', matching(/./), 'a name');
  const role = keys.read('role', parseRole, 'client or server');
  if (keys.has('server-template')) {
    if (keys.has('pair') || role === 'server') {
      keys.fault('server-template', `cannot be combined with ${PREFIX}pair or the server role; keep one form`);
    }
    return template === undefined ? undefined : { form: 'template', role: 'client', template };
  }
  keys.require('pair', 'role');
  keys.require('role', 'pair');
  if (keys.has('start-timeout') && (!keys.has('role') || role === 'server')) {
    keys.fault('start-timeout', "belongs on a pair's client; move or remove it");
  }
  if (keys.has('server-of')) return { form: 'made', role: 'server' };
  return name !== undefined && role ? { form: 'labels', role, name } : undefined;
}

function readGroup(keys: KeyReader): GroupIntent | undefined {
  keys.require('colocate-size', 'colocate');
  keys.require('colocate-topology-key', 'colocate');
  const name = keys.read('colocate', matching(/./), 'a name');
  const size = keys.read('colocate-size', matching(/^[1-9]\d{0,3}$/), 'a whole number from 1 to 9999');
  const topologyKey = keys.read(
    'colocate-topology-key',
    matching(LABEL_KEY),
    'a node label such as topology.kubernetes.io/zone',
  );
  return name === undefined ? undefined : { name, size: size === undefined ? undefined : Number(size), topologyKey };
}

function readTask(keys: KeyReader, key: Key, spec: Template['spec']): Task | undefined {
  const text = keys.text(key);
  if (text === undefined) return undefined;
  const task = parseTask(text);
  if (typeof task === 'string') {
    keys.fault(key, task);
    return undefined;
  }
  const names = spec.containers.map(({ name }) => name);
  if (task.source.kind === 'command' && task.container !== undefined && !names.includes(task.container)) {
    keys.fault(key, `names the container "${task.container}"; use one of ${names.join(', ')}`);
  }
  return task;
}
