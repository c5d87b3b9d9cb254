import { stringify } from 'yaml';
import { loadConfig } from '../config/load.js';
import { schedulerConfig, type SchedulerOptions } from '../config/scheduler-config.js';
import { PLUGINS } from '../plugins/registry.js';

export interface SchedulerConfigOptions extends SchedulerOptions {
  readonly config?: string;
  readonly output: 'yaml' | 'json';
}

export function printSchedulerConfig(options: SchedulerConfigOptions): void {
  printDocument(schedulerConfig(loadConfig(options.config, PLUGINS), options), options.output);
}

export function printDocument(document: object, output: 'yaml' | 'json'): void {
  const text =
    output === 'json'
      ? `${JSON.stringify(document, null, 2)}\n`
      : stringify(document, { aliasDuplicateObjects: false });
  process.stdout.write(text);
}
