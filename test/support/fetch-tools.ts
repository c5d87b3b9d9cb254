// Run before jest, so that a slow download shows its progress and counts against no test's time limit.
import { messageOf } from '../../src/api/errors.js';
import { helm, kubectl, prometheus, promtool } from './tools.js';

try {
  for (const tool of [kubectl, helm, prometheus, promtool]) await tool();
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}
