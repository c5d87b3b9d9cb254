// What `berth check` finds, and where in a file.
import { cause, type Cause } from '../framework/report.js';

export type Path = readonly PropertyKey[];

export interface Source {
  readonly file: string;
  lineOf(path: Path): number;
}

export interface Mistake extends Cause {
  readonly file: string;
  readonly line: number;
  /** Only an error fails the check. */
  readonly severity: 'error' | 'warning';
}

export function mistake(source: Source, path: Path, found: Cause, severity: Mistake['severity'] = 'error'): Mistake {
  return { file: source.file, line: source.lineOf(path), severity, ...found };
}

/** Plugins word a fault as "what is wrong; what to do". `otherwise` is the fix for one that has no second half. */
export function withFix(found: Cause, otherwise: string): Cause {
  if (found.fix !== null) return found;
  const [, message, fix] = /^(.*); ([^;()]*)$/s.exec(found.message) ?? [];
  return cause(found.code, message ?? found.message, fix ?? otherwise);
}
