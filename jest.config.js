import process from 'node:process';

// The control plane's heaps are small here, so with Go's default it collects garbage all the time. Its programs inherit this.
process.env.GOGC ??= '400';

export const project = (name) => ({
  displayName: name,
  roots: ['<rootDir>/test', '<rootDir>/src'],
  testMatch: [`<rootDir>/test/${name}/**/*.test.ts`],
  testEnvironment: 'node',
  extensionsToTreatAsEsm: ['.ts'],
  // Sources import each other by the names they have once compiled.
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: { '\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2022' } }] },
});

/** The end-to-end tests of packaging, installing and operating Berth, which `npm run test:deploy` runs. */
export const DEPLOY_TESTS = [
  'demo',
  'failover',
  'image',
  'install',
  'large-caps',
  'monitoring',
  'simulate',
  'tls',
  'webhook-load',
].map((name) => `<rootDir>/test/e2e/${name}.test.ts`);

export default {
  // test/nodes needs root, and has a config of its own.
  projects: [
    { ...project('unit'), setupFiles: ['<rootDir>/test/support/low-priority.ts'] },
    project('http'),
    { ...project('e2e'), testPathIgnorePatterns: DEPLOY_TESTS },
  ].map((each) => ({ ...each, runner: '<rootDir>/test/support/runner.js' })),
  // Each end-to-end file runs a whole control plane, and two at once would upset each other's timing.
  maxWorkers: 1,
  testTimeout: 120_000,
};
