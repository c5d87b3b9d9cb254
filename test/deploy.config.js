import { DEPLOY_TESTS, project } from '../jest.config.js';

export default { ...project('deploy'), rootDir: '..', testMatch: DEPLOY_TESTS, maxWorkers: 1, testTimeout: 120_000 };
