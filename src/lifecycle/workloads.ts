// Making pods from templates, for the plugins that create workloads.
import { PREFIX, type Keys } from '../api/keys.js';
import type { Labels, OwnerReference, PodSpec, Template } from '../api/manifest.js';
import { KINDS, type Identity } from '../api/refs.js';
import type { Cluster } from '../cache/cluster.js';
import { OS_LABEL, systemsOf, usesOldOsLabel } from '../cache/os.js';
import type { Pod } from '../cache/pod.js';
import { Slimmer } from '../cache/slim.js';
import type { Config } from '../config/schema.js';
import type { View } from '../framework/plugin.js';

/** On a pod that works with another one: that pod's name and address. */
export const PEER_NAME = `${PREFIX}peer-name`;
export const PEER_IP = `${PREFIX}peer-ip`;
export const PEER_KEYS: Keys = {
  /**
   * Berth writes it: the name of the pod's partner, or of the replica that a task is for. A shared server gets
   * none.
   */
  'peer-name': { place: 'annotation' },
  /**
   * Berth writes it: the first IP address of the pod that `peer-name` names. A server starts before its client has
   * one, so it must read this from a downward API volume, and not from a variable.
   */
  'peer-ip': { place: 'annotation' },
};

/** The template, or why there is none. */
export function findTemplate(namespace: string, name: string, cluster: Cluster): Template | string {
  const found = cluster.templates.get(`${namespace}/${name}`);
  return found?.template ?? `the PodTemplate ${name} does not exist in namespace ${namespace}; create it`;
}

/** A pod that Berth places and that is never restarted in place. */
export function podFrom({ metadata, spec }: Template, labels: Labels, annotations: Labels, config: Config): Template {
  const nodeSelector = selectorWithSystem(spec);
  return {
    metadata: { labels: { ...metadata?.labels, ...labels }, annotations: { ...metadata?.annotations, ...annotations } },
    spec: { ...spec, nodeSelector, schedulerName: config.schedulerName, restartPolicy: 'Never' },
  };
}

/** Autoscalers know nothing of Berth's rule for the system, so it is spelt out in the node selector where that is safe. */
function selectorWithSystem(spec: PodSpec): Labels | undefined {
  const [system, another] = systemsOf(spec).systems;
  // Admission adds the RuntimeClass's own selector, and refuses the pod if it differs from this one.
  const leftToClass = !!spec.runtimeClassName && !spec.os;
  if (system === undefined || another || leftToClass || usesOldOsLabel(spec)) return spec.nodeSelector;
  return { ...spec.nodeSelector, [OS_LABEL]: system };
}

const previews = new WeakMap<Template, Pod>();

/** The template as the plugins would read a pod that Berth made from it. */
export function previewOf(template: Template, { config, plugins }: View): Pod {
  const raw = { metadata: template.metadata ?? {}, spec: { ...template.spec, schedulerName: config.schedulerName } };
  const pod = previews.get(template) ?? new Slimmer(config, plugins).pod(raw);
  previews.set(template, pod);
  return pod;
}

export function ownedBy({ kind, name, uid }: Identity): OwnerReference[] {
  return [{ apiVersion: KINDS[kind][0], kind, name, uid, controller: true }];
}

/** The API server's words without the parts that change, and with the remedy where Berth knows it. */
export function explainRefusal(message: string, namespace: string): string {
  const forbidden = /cannot create resource "(\w+)"/.exec(message)?.[1];
  if (forbidden !== undefined) {
    return `Berth may not create ${forbidden} in namespace ${namespace}; an operator can allow it with the chart value createWorkloads`;
  }
  return message
    .replace(/^.* denied request: (?=Berth may not )/, '')
    .replace(/^(Error creating: )?pods "[^"]*" is /, 'the pod is ')
    .replace(/, used: .*?, limited:/, ', limited:')
    .slice(0, 600);
}
