import type { Plugin } from '../framework/plugin.js';
import { affinityPlugin } from './affinity/plugin.js';
import { backfillPlugin } from './backfill/plugin.js';
import { colocationPlugin } from './colocation/plugin.js';
import { defragmentPlugin } from './defragment/plugin.js';
import { draPlugin } from './dra/plugin.js';
import { drainsPlugin } from './drains/plugin.js';
import { gangPlugin } from './gang/plugin.js';
import { gpuPlugin } from './gpu/plugin.js';
import { jobsPlugin } from './jobs/plugin.js';
import { keysPlugin } from './keys/plugin.js';
import { maintenancePlugin } from './maintenance/plugin.js';
import { osPlugin } from './os/plugin.js';
import { pairPlugin } from './pair/plugin.js';
import { preemptionPlugin } from './preemption/plugin.js';
import { rolloutsPlugin } from './rollouts/plugin.js';
import { roomPlugin } from './room/plugin.js';
import { sharesPlugin } from './shares/plugin.js';
import { tasksPlugin } from './tasks/plugin.js';
import { usagePlugin } from './usage/plugin.js';

/** A pod shows the reason of the first plugin that makes it wait. In sorting the queue, the last has the last word. */
export const PLUGINS: readonly Plugin[] = [
  keysPlugin,
  osPlugin,
  tasksPlugin,
  pairPlugin,
  colocationPlugin,
  affinityPlugin,
  draPlugin,
  sharesPlugin,
  preemptionPlugin,
  gangPlugin,
  gpuPlugin,
  maintenancePlugin,
  backfillPlugin,
  roomPlugin,
  defragmentPlugin,
  rolloutsPlugin,
  jobsPlugin,
  drainsPlugin,
  usagePlugin,
];
