import { sample, type MetricSpec } from '../../api/metrics.js';
import { some } from '../../api/text.js';
import { compareText } from '../../cache/pod.js';
import type { PluginMetrics, PluginReport, View } from '../../framework/plugin.js';
import { cause, section, type Named } from '../../framework/report.js';
import { neverFits } from './capacity.js';
import { gangOf, gangsOf, type Gang } from './gang.js';

const STATES = ['short', 'too-large', 'waiting', 'partial', 'running'] as const;

interface GangStatus extends Named {
  readonly state: (typeof STATES)[number];
  readonly size: number;
  /** Its live pods, and those of them that are bound. */
  readonly members: number;
  readonly placed: number;
  readonly nodes: readonly string[];
  readonly pods: readonly string[];
}

function stateOf(gang: Gang, view: View, seesNodes = true): GangStatus['state'] {
  if (gang.isShort) return 'short';
  if (gang.starters.length === 0) return 'running';
  if (gang.bound.length > 0) return 'partial';
  return seesNodes && neverFits(gang, view) ? 'too-large' : 'waiting';
}

function liveGangs({ cluster }: View): Gang[] {
  return gangsOf(cluster)
    .all()
    .filter(({ bound, waiting }) => bound.length + waiting.length > 0);
}

export const gangReport: PluginReport = {
  status: (view, scope) =>
    section<GangStatus>(
      {
        field: 'gangs',
        order: 25,
        title: 'Gangs',
        columns: {
          NAMESPACE: (gang) => gang.namespace,
          GANG: (gang) => gang.name,
          PLACED: (gang) => `${gang.placed}/${gang.size}`,
          PODS: (gang) => gang.members,
          STATE: (gang) => gang.state,
          NODES: (gang) => some(gang.nodes),
        },
      },
      liveGangs(view)
        .map((gang) => ({
          namespace: gang.namespace,
          name: gang.name,
          state: stateOf(gang, view, !scope.gaps.has('Node')),
          size: gang.size,
          members: gang.bound.length + gang.waiting.length,
          placed: gang.bound.length,
          pods: [...gang.bound, ...gang.waiting].map(({ name }) => name),
          nodes: [...new Set(gang.bound.flatMap(({ nodeName }) => nodeName ?? []))].sort(compareText),
        }))
        .sort((a, b) => compareText(a.namespace, b.namespace) || compareText(a.name, b.name)),
      scope,
    ),

  explain(pod, { cluster }) {
    const gang = gangOf(pod, cluster);
    if (!gang?.isShort || !gang.isStarter(pod)) return [];
    const message = `Gang ${gang.name} has ${gang.waiting.length} of its ${gang.size} pods`;
    return [cause('gang-short', message, "lower gang-size, or check the Job's parallelism and the namespace's quota")];
  },
};

const GANGS: MetricSpec = {
  name: 'gangs',
  type: 'gauge',
  help: 'Gangs by state: short, too-large, waiting, partial or running.',
  labels: ['state'],
};

export const gangMetrics: PluginMetrics = {
  specs: [GANGS],
  scrape(view) {
    const states = liveGangs(view).map((gang) => stateOf(gang, view));
    return STATES.map((state) => sample(GANGS, states.filter((each) => each === state).length, { state }));
  },
};
