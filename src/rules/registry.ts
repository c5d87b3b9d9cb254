import { affinityRule } from './affinity/rule.js';
import { colocationRule } from './colocation/rule.js';
import { gpuRule } from './gpu/rule.js';
import { keysRule } from './keys/rule.js';
import { osRule } from './os/rule.js';
import { pairRule } from './pair/rule.js';
import { roomRule } from './room/rule.js';
import type { Rule } from './rule.js';
import { tasksRule } from './tasks/rule.js';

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
