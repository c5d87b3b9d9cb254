import { project } from '../../jest.config.js';

export default { ...project('upgrade'), rootDir: '../..', maxWorkers: 1, testTimeout: 120_000 };
