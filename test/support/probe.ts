import { PLUGINS } from '../../src/plugins/registry.js';

/** Berth's plugins, after one that counts how often each pod is asked about and how many nodes are looked at for it. */
export function probed() {
  const counts = { asks: [] as string[], looks: [] as string[] };
  const probe = {
    name: 'probe',
    preFilter({ name }) {
      counts.asks.push(name);
      return { kind: 'nodes', reason: 'any node', key: '', routine: true, allows: () => counts.looks.push(name) > 0 };
    },
  };
  /** The counts since the last call, for the pods whose names start with the prefix. */
  const take = (prefix = '') => {
    const [asks, looks] = [counts.asks, counts.looks].map(
      (names) => names.splice(0).filter((name) => name.startsWith(prefix)).length,
    );
    return { asks, looks };
  };
  return { plugins: [probe, ...PLUGINS], take };
}
