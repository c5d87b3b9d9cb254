const only = (folder, allowed) => ({
  name: `${folder}-imports`,
  severity: 'error',
  from: { path: `^src/${folder}/` },
  to: { path: '^src/', pathNot: `^src/(${[folder, ...allowed].join('|')})/` },
});

const confined = (library, folder) => ({
  name: `${library}-stays-in-${folder}`,
  severity: 'error',
  from: { pathNot: `^src/${folder}/` },
  to: { path: `node_modules/${library}/` },
});

export default {
  forbidden: [
    { name: 'no-cycles', severity: 'error', from: {}, to: { circular: true } },
    {
      name: 'pure-code-does-no-io',
      severity: 'error',
      from: { path: '^src/(model|rules|report)/' },
      to: { dependencyTypes: ['core'], pathNot: '^(node:)?crypto$' },
    },
    {
      name: 'no-development-dependency-at-run-time',
      severity: 'error',
      from: {},
      to: { dependencyTypes: ['npm-dev'], pathNot: 'node_modules/@types/' },
    },
    only('model', []),
    only('config', ['model']),
    only('rules', ['model', 'config']),
    only('report', ['model', 'config', 'rules']),
    only('telemetry', []),
    only('kube', ['model', 'telemetry']),
    only('extender', ['model', 'telemetry']),
    only('placement', ['model', 'config', 'rules', 'controller', 'kube', 'telemetry']),
    only('controller', ['model', 'config', 'rules', 'kube', 'telemetry']),
    only('sandbox', ['model', 'config', 'kube', 'telemetry']),
    confined('@kubernetes/client-node', 'kube'),
    confined('prom-client', 'telemetry'),
    confined('express', 'extender'),
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};
