import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Outcome, Run } from './run.js';

const MOST = 20;

export function howToRepeat({ seed, seconds }: Run): string {
  return `npm run chaos -- --seed ${seed} --seconds ${seconds}`;
}

/** Keeps the timeline and the logs, which go with the cluster otherwise. Returns the folder. */
export function saveEvidence({ seed }: Run, { timeline, processes }: Outcome): string {
  const folder = mkdtempSync(join(tmpdir(), `chaos-seed-${seed}-`));
  writeFileSync(join(folder, 'timeline.txt'), `${timeline.join('\n')}\n`);
  for (const { name, logs } of processes) writeFileSync(join(folder, `${name}.log`), logs);
  return folder;
}

export function describeViolations({ violations }: Outcome): string[] {
  const more = violations.length > MOST ? [`  and ${violations.length - MOST} more`] : [];
  return [...violations.slice(0, MOST).map(({ promise, detail }) => `  broken: ${promise}\n    ${detail}`), ...more];
}

export function reportFailure(run: Run, outcome: Outcome): string {
  return [
    `seed ${run.seed} FAILED`,
    ...describeViolations(outcome),
    `  timeline and logs: ${saveEvidence(run, outcome)}`,
    `  repeat with: ${howToRepeat(run)}`,
  ].join('\n');
}
