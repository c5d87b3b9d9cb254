// Node autoscalers simulate only the built-in filters. An anti-affinity between GPU jobs tells those what one slot means.
import { PREFIX } from '../../api/keys.js';
import type { AffinityTerm, RawQuota } from '../../api/manifest.js';
import type { Identity } from '../../api/refs.js';
import { indexOf, nodeIndex, watch } from '../../cache/extensions.js';
import { NodeInfo } from '../../cache/node-info.js';
import type { Node } from '../../cache/node.js';
import { identify } from '../../cache/objects.js';
import type { Pod } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import { matchesNode, shortage, toleratesNode } from '../../fit/node-fit.js';
import { withDefaults } from '../../framework/admission.js';
import type { Mutation, View } from '../../framework/plugin.js';

const JOB = `${PREFIX}gpu-job`;
const LABELS = { [JOB]: 'true' };
const HOST = 'kubernetes.io/hostname';
const SCOPE = 'CrossNamespacePodAffinity';

/** The quotas that could refuse a pod for an affinity that reaches into other namespaces. */
export const affinityQuotas = watch<Identity>({
  kind: 'ResourceQuota',
  scope: 'namespaced',
  optional: true,
  keyOf: ({ uid }) => uid,
  slim(raw: RawQuota) {
    const { scopes = [], scopeSelector } = raw.spec ?? {};
    const scoped =
      scopes.includes(SCOPE) || scopeSelector?.matchExpressions?.some(({ scopeName }) => scopeName === SCOPE);
    return scoped ? identify('ResourceQuota', raw) : undefined;
  },
});

const quotasByNamespace = indexOf(affinityQuotas, ({ namespace }) => namespace);
const nodesBySlots = nodeIndex(({ slots }) => (slots === 0 ? undefined : slots === 1 ? 'one' : 'several'));

/** On a node with more slots, the anti-affinity would leave all but one unused. */
function usesOneSlotNodes({ needs }: Pod, { cluster, config }: View): boolean {
  const any = (slots: string, suits: (node: Node) => boolean): boolean => {
    for (const node of nodesBySlots(cluster).get(slots)) if (matchesNode(needs, node) && suits(node)) return true;
    return false;
  };
  // The taints of a node that is cordoned, starting or under pressure will go.
  const lasting = (node: Node): Node => ({ ...node, taints: node.taints.filter(({ key }) => !isPassing(key)) });
  const suits = (node: Node): boolean => toleratesNode(needs, lasting(node));
  if (any('several', (node) => suits(node) && !shortage(needs, new NodeInfo(node)))) return false;
  // A pool that is scaled to zero has no node to look at.
  return (
    String(needs.nodeSelector?.[`${PREFIX}gpu-slots`] ?? gpuConfig(config).defaultSlots) === '1' || any('one', suits)
  );
}

function isPassing(taint: string): boolean {
  return taint.startsWith('node.kubernetes.io/') || taint.startsWith('node.cloudprovider.kubernetes.io/');
}

export const autoscale: Mutation = {
  name: 'autoscale',
  apply({ raw, pod }, view) {
    if (!gpuConfig(view.config).autoscale || !pod.takesSlot) return undefined;
    // Any job may come to hold a one-slot node, so every job gets the label.
    const labelled = withDefaults(raw, 'labels', LABELS);
    const terms = pod.needs.antiAffinity;
    const hasTerm = terms.some(
      (term) => term.topologyKey === HOST && term.labelSelector?.matchLabels?.[JOB] === 'true',
    );
    if (hasTerm || pod.nodeName !== undefined || !usesOneSlotNodes(pod, view)) return labelled;
    const { cluster } = view;
    const mayCross = affinityQuotas(cluster).available && quotasByNamespace(cluster).get(pod.namespace).size === 0;
    const term: AffinityTerm = {
      topologyKey: HOST,
      labelSelector: { matchLabels: LABELS },
      ...(mayCross ? { namespaceSelector: {} } : {}),
    };
    const { affinity } = raw.spec;
    const podAntiAffinity = {
      ...affinity?.podAntiAffinity,
      requiredDuringSchedulingIgnoredDuringExecution: [...terms, term],
    };
    return { ...labelled, spec: { ...raw.spec, affinity: { ...affinity, podAntiAffinity } } };
  },
};
