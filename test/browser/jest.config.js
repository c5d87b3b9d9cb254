import { project } from '../../jest.config.js';

export default { ...project('browser'), rootDir: '../..', maxWorkers: 1, testTimeout: 120_000, verbose: true };
