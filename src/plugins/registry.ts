import { affinityRule } from './affinity/plugin.js';
import { colocationRule } from './colocation/plugin.js';
import { gpuRule } from './gpu/plugin.js';
import { keysRule } from './keys/plugin.js';
import { osRule } from './os/plugin.js';
import { pairRule } from './pair/plugin.js';
import { roomRule } from './room/plugin.js';
import type { Rule } from '../framework/plugin.js';
import { tasksRule } from './tasks/plugin.js';

/** A pod shows the reason of the first rule that makes it wait. */
export const RULES: readonly Rule[] = [
  keysRule,
  osRule,
  tasksRule,
  pairRule,
  colocationRule,
  affinityRule,
  gpuRule,
  roomRule,
];
