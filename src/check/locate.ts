// Plugins speak of keys and not of lines, so a message is traced to the field that it names.
import { PREFIX } from '../api/keys.js';
import type { Metadata } from '../api/manifest.js';
import type { Cause } from '../framework/report.js';
import type { Path } from './mistake.js';
import { fieldAt, type Workload } from './workloads.js';

interface Field {
  readonly path: Path;
  readonly key: string;
  readonly value: string;
}

/** The labels and annotations of the object at that path. */
export function keysAt(object: object, path: Path): Field[] {
  const metadata = fieldAt(object, [...path, 'metadata']) as Metadata | undefined;
  return (['annotations', 'labels'] as const).flatMap((place) =>
    Object.entries(metadata?.[place] ?? {}).map(([key, value]) => ({
      path: [...path, 'metadata', place, key],
      key,
      value,
    })),
  );
}

/** The field whose key comes first in the message, else one of Berth's whose short name or value is in it. */
export function fieldNamed(message: string, fields: readonly Field[]): Path | undefined {
  const words = message.split(/[^\w./-]+/).map((word) => word.replace(/\.$/, ''));
  const first = (among: readonly Field[], wordOf: (field: Field) => string): Path | undefined =>
    words.flatMap((word) => among.find((field) => wordOf(field) === word) ?? [])[0]?.path;
  const own = fields.filter(({ key }) => key.startsWith(PREFIX));
  return (
    first(
      fields.filter(({ key }) => key.includes('/')),
      ({ key }) => key,
    ) ??
    first(own, ({ key }) => key.slice(PREFIX.length)) ??
    first(own, ({ value }) => value) ??
    own.find(({ value }) => value.split(/[\s,{}"']+/).some((word) => word !== '' && words.includes(word)))?.path
  );
}

export function locate({ code, message }: Cause, { object, path, template }: Workload): Path {
  const spec = [...path, 'spec'];
  if (code === 'rollout') return ['spec', 'strategy'];
  if (code === 'other-scheduler') return [...spec, 'schedulerName'];
  const gates = (template.spec.schedulingGates ?? []).map(({ name }, index) => ({
    path: [...spec, 'schedulingGates', index],
    key: name,
    value: '',
  }));
  const above = [...keysAt(object, []), ...keysAt(object, ['spec', 'jobTemplate'])];
  return fieldNamed(message, code === 'misplaced-key' ? above : [...keysAt(object, path), ...gates]) ?? spec;
}
