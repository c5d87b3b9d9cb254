import TestRunner from 'jest-runner';

const isUnit = ({ context }) => context.config.displayName.name === 'unit';

/** Runs the unit tests in a worker beside the others, which spend most of their time waiting for a cluster. */
export default class Runner extends TestRunner {
  async runTests(tests, watcher) {
    const others = tests.filter((test) => !isUnit(test));
    await Promise.all([
      super.runTests(others, watcher, { serial: true }),
      super.runTests(tests.filter(isUnit), watcher, { serial: others.length === 0 }),
    ]);
  }
}
