// Makes the pod of a task, from a PodTemplate or from the workload's own.
import { PREFIX } from '../../api/keys.js';
import type { Labels, Manifest, RawService, Template } from '../../api/manifest.js';
import { NO_SLOT } from '../../cache/gpus.js';
import type { Action } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import { findTemplate, podFrom, previewOf } from '../../lifecycle/workloads.js';
import { claimObstacle } from './claims.js';
import { copyForCommand, ephemeralFault, harmlessInitContainers, without } from './copy.js';
import { withoutDevices } from './devices.js';
import type { TaskKind } from './job.js';
import { TASK } from './keys.js';
import { labelsToKeep, selectedBy } from './labels.js';
import { mendReferences } from './references.js';
import type { Task } from './task.js';

export interface TaskOrder {
  readonly kind: TaskKind;
  readonly task: Task;
  readonly namespace: string;
  /** The workload's pod template, which a `command` task copies. */
  readonly own: Template;
  /** What follows if the task would lack something that it needs. The cause is a clause about "it". */
  readonly blocked: (cause: string) => Action[];
}

type Next = (pod: Template) => Action[];

/** Reads what the task's pod depends on, and hands the pod to `next`. */
export function withTaskPod(order: TaskOrder, view: View, next: Next): Action[] {
  const { kind, task, namespace, own, blocked } = order;
  const { source } = task;

  if (source.kind === 'template') {
    const template = findTemplate(namespace, source.name, view.cluster);
    if (typeof template === 'string') return [];
    const obstacle = claimObstacle(template, namespace, view);
    if (obstacle !== undefined) return blocked(obstacle);
    // A device that only admission adds must not queue the task behind its own replica.
    const exempt = kind === 'run-after-ready' && !previewOf(template, view).takesSlot;
    return next(asTask(template, exempt ? NO_SLOT : undefined, order, view));
  }
  const mayHarm = kind === 'run-after-ready' && task.volumes?.length !== 0;
  const initContainers = task.initContainers ?? (mayHarm ? harmlessInitContainers(own) : undefined);
  const copy = copyForCommand(own, { ...task, initContainers }, source.command);
  const inUse = claimObstacle(copy, namespace, view);
  const obstacle = ephemeralFault(own, task) ?? (inUse && `${inUse}; "volumes: []" in the task drops its claims`);
  if (obstacle !== undefined) return blocked(obstacle);
  return withAll('LimitRange', order, (ranges) => {
    const pod = asTask(withoutDevices(copy, ranges, view), NO_SLOT, order, view);
    return withKeptLabels(pod, order, view, (labelled) => next(mendReferences(labelled, own)));
  });
}

function asTask(base: Template, labels: Labels | undefined, { kind, task }: TaskOrder, { config }: View): Template {
  const { metadata, spec } = podFrom(base, { ...labels, ...task.labels, [TASK]: kind }, task.annotations, config);
  // A task with a task of its own would never end.
  const annotations = without(metadata?.annotations ?? {}, (key) => key.startsWith(`${PREFIX}run-`));
  return { metadata: { ...metadata, annotations }, spec };
}

/** A refusal may pass, as when the API server restarts, and says nothing of what there is. */
function withAll(
  kind: 'LimitRange' | 'Service',
  { namespace, blocked }: TaskOrder,
  next: (all: readonly Manifest[]) => Action[],
): Action[] {
  const refused = (): Action[] => blocked(`it depends on the namespace's ${kind}s, which Berth may not list`);
  return [{ kind: 'list', ref: { kind, namespace }, next, refused }];
}

/** Such a label may give the task its identity, so it is never left out. Nor may it bring the task a Service's traffic. */
function withKeptLabels(pod: Template, order: TaskOrder, { config }: View, next: Next): Action[] {
  const given = pod.metadata?.labels ?? {};
  const kept = without(labelsToKeep(order.own.metadata?.labels, config), (key) => Object.hasOwn(given, key));
  if (Object.keys(kept).length === 0) return next(pod);
  return withAll('Service', order, (services: readonly RawService[]) => {
    for (const service of services) {
      const [key] = selectedBy(service, kept, given);
      if (key === undefined) continue;
      return order.blocked(
        `it needs the label ${key}, by which Service ${service.metadata.name ?? ''} would select it; add a label of the workload to that selector, or set this one in the task's labels`,
      );
    }
    return next({ ...pod, metadata: { ...pod.metadata, labels: { ...kept, ...given } } });
  });
}
