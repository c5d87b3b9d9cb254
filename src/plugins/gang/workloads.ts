// The custom resources from which gangs take their members and size.
import { conditionsOf, timeOf } from '../../api/conditions.js';
import type { Manifest, RawCondition } from '../../api/manifest.js';
import { keyOf, KINDS, type Identity, type Kind } from '../../api/refs.js';
import type { Cluster } from '../../cache/cluster.js';
import { watch, type Watch } from '../../cache/extensions.js';
import { identify } from '../../cache/objects.js';
import { OPERATORS, type Operator, type Role } from '../../lifecycle/operators.js';
import { GANG_SIZE } from './keys.js';

export interface Workload extends Identity {
  readonly created: number;
  /** The roles that its gangs wait for, each with the pods that it needs. */
  readonly roles: readonly { readonly name: string; readonly stage: string; readonly pods: number }[];
  /** It has ended or is suspended, so it replaces no pod. */
  readonly isStopped: boolean;
  readonly obstacle?: string | undefined;
  /** The schedulers that its templates name, if it has several pods and no template declares a gang. */
  readonly withoutGang?: readonly string[];
}

interface RawResource extends Manifest {
  readonly spec?: {
    readonly suspend?: boolean;
    readonly runPolicy?: { readonly suspend?: boolean };
    readonly schedulingPolicy?: { readonly gang?: { readonly minCount: number } };
  };
  readonly status?: { readonly conditions?: readonly RawCondition[] };
}

function follow(kind: Kind, read: (raw: RawResource) => Pick<Workload, 'roles'>): Watch<Workload> {
  return watch<Workload>({
    kind,
    scope: 'namespaced',
    optional: 'even-if-refused',
    keyOf,
    slim(raw: RawResource) {
      const { metadata, spec, status } = raw;
      const { Succeeded, Completed, Failed } = conditionsOf(status?.conditions);
      const hasEnded = [Succeeded, Completed, Failed].some((each) => each?.met) || !!metadata.deletionTimestamp;
      const isStopped = hasEnded || !!(spec?.suspend ?? spec?.runPolicy?.suspend);
      return { ...identify(kind, raw), created: timeOf(metadata.creationTimestamp), isStopped, ...read(raw) };
    },
  });
}

export function readLayout(operator: Operator, raw: unknown): Pick<Workload, 'roles' | 'obstacle' | 'withoutGang'> {
  const layout = operator.layoutOf(raw);
  if (!layout) return { roles: [], obstacle: 'Berth does not understand its spec; give a number' };
  const declaring = layout.roles.filter(({ template }) => template?.metadata?.annotations?.[GANG_SIZE] !== undefined);
  const schedulerOf = ({ template }: Role): string =>
    (template as { spec?: { schedulerName?: string } } | undefined)?.spec?.schedulerName ?? '';
  const hasSeveralPods = layout.roles.reduce((sum, { replicas }) => sum + replicas, 0) > 1;
  return {
    // With the key in no template, the pods have it from a webhook.
    roles: (declaring.length > 0 ? declaring : layout.roles).map(({ name, stage, replicas, minimum = replicas }) => ({
      name,
      stage,
      pods: Math.min(replicas, minimum),
    })),
    obstacle: layout.obstacle,
    withoutGang: declaring.length === 0 && hasSeveralPods && !layout.obstacle ? layout.roles.map(schedulerOf) : [],
  };
}

export const WORKLOADS: readonly Watch<Workload>[] = [
  ...OPERATORS.map((operator) => follow(operator.kind, (raw) => readLayout(operator, raw))),
  // kube-scheduler holds such a gang itself. Berth must plan it whole too, or two of them could each keep some slots.
  follow('PodGroup', ({ spec }) => {
    const pods = spec?.schedulingPolicy?.gang?.minCount;
    return { roles: pods === undefined ? [] : [{ name: '', stage: '', pods }] };
  }),
];

/** The workload, or why Berth does not have it. */
export function findWorkload(kind: Kind, namespace: string, name: string, cluster: Cluster): Workload | string {
  const table = WORKLOADS.find((each) => each.kind === kind)?.(cluster);
  const [version, plural] = KINDS[kind];
  return (
    table?.get(keyOf({ namespace, name })) ??
    (table?.available
      ? `Berth does not see the ${kind} ${name}`
      : `Berth cannot list ${plural} of ${version}; install that version of the CRD, and let Berth list and watch it`)
  );
}
