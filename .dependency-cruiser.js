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
      from: { path: '^src/(api|cache|fit|framework|plugins|report)/' },
      to: { dependencyTypes: ['core'], pathNot: '^(node:)?crypto$' },
    },
    {
      name: 'no-development-dependency-at-run-time',
      severity: 'error',
      from: {},
      to: { dependencyTypes: ['npm-dev'], pathNot: 'node_modules/@types/' },
    },
    only('api', []),
    only('cache', ['api']),
    only('fit', ['api', 'cache']),
    only('config', ['api', 'cache', 'fit']),
    only('framework', ['api', 'cache', 'fit', 'config', 'plugins']),
    only('plugins', ['api', 'cache', 'fit', 'config', 'framework']),
    only('report', ['api', 'cache', 'fit', 'config', 'framework', 'plugins']),
    only('telemetry', []),
    only('kube', ['api', 'cache', 'fit', 'telemetry']),
    only('extender', ['api', 'cache', 'fit', 'telemetry']),
    only('scheduling', ['api', 'cache', 'fit', 'config', 'framework', 'plugins', 'controller', 'kube', 'telemetry']),
    only('controller', ['api', 'cache', 'fit', 'config', 'framework', 'plugins', 'kube', 'telemetry']),
    only('sandbox', ['api', 'cache', 'fit', 'config', 'kube', 'telemetry']),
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
