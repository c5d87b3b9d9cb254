import { project } from '../../jest.config.js';

export default {
  ...project('nodes'),
  rootDir: '../..',
  // The files share one cluster, and some of them disturb it. The scenarios of one file run side by side.
  maxWorkers: 1,
  maxConcurrency: 32,
  testTimeout: 240_000,
  verbose: true,
};
