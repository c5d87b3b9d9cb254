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
  to: { path: `node_modules/${library}/`, dependencyTypesNot: ['type-only'] },
});

const PURE = ['api', 'config', 'cache', 'fit', 'framework', 'lifecycle', 'planner', 'queue'];

export default {
  forbidden: [
    { name: 'no-cycles', severity: 'error', from: {}, to: { circular: true } },
    {
      name: 'pure-code-does-no-io',
      severity: 'error',
      from: { path: '^src/(api|cache|fit|framework|lifecycle|planner|queue|plugins|report|check)/' },
      to: { dependencyTypes: ['core'], pathNot: '^(node:)?crypto$' },
    },
    {
      name: 'no-development-dependency-at-run-time',
      severity: 'error',
      // The page is bundled with its library.
      from: { pathNot: '^src/ui/page/' },
      to: { dependencyTypes: ['npm-dev'], pathNot: 'node_modules/@types/' },
    },
    {
      name: 'only-the-registry-imports-a-plugin',
      severity: 'error',
      from: { pathNot: '^src/plugins/([^/]+/|registry\\.ts$)' },
      to: { path: '^src/plugins/[^/]+/' },
    },
    { name: 'plugins-are-flat', severity: 'error', from: {}, to: { path: '^src/plugins/[^/]+/[^/]+/' } },
    {
      name: 'no-plugin-imports-another',
      severity: 'error',
      from: { path: '^src/plugins/([^/]+)/' },
      to: { path: '^src/plugins/', pathNot: '^src/plugins/$1/' },
    },
    only('api', []),
    only('config', ['api']),
    only('cache', ['api', 'config']),
    only('fit', ['api', 'cache']),
    only('framework', ['api', 'config', 'cache', 'fit']),
    only('lifecycle', ['api', 'config', 'cache', 'framework']),
    only('planner', ['api', 'config', 'cache', 'fit', 'framework']),
    only('queue', PURE),
    only('plugins', PURE),
    only('report', PURE),
    only('ui', [...PURE, 'report', 'kube', 'telemetry']),
    {
      name: 'the-page-knows-only-the-protocol',
      severity: 'error',
      from: { path: '^src/ui/page/' },
      to: { path: '^src/', pathNot: '^src/(ui/page/|ui/protocol\\.ts$|api/text\\.ts$)' },
    },
    only('check', [...PURE, 'report', 'admission', 'extender', 'kube']),
    only('simulate', [...PURE, 'check', 'controller']),
    only('telemetry', ['api']),
    only('kube', ['api', 'cache', 'telemetry']),
    only('extender', ['api', 'telemetry']),
    only('admission', [...PURE, 'report', 'extender', 'telemetry']),
    only('controller', [...PURE, 'kube', 'telemetry']),
    only('scheduling', [...PURE, 'controller', 'kube', 'telemetry']),
    only('sandbox', ['api', 'config', 'plugins', 'kube', 'telemetry']),
    confined('@kubernetes/client-node', 'kube'),
    confined('csv-parse', 'simulate'),
    confined('prom-client', 'telemetry'),
    confined('express', '(extender|ui)'),
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};
