// Makes the pod of a task, from a PodTemplate or from the workload's own.
import { PREFIX } from '../../api/keys.js';
import type { Labels, RawLimitRange, RawService, Template } from '../../api/manifest.js';
import type { Identity } from '../../api/refs.js';
import { slotsOf } from '../../cache/extensions.js';
import { warn, type Action } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import { findTemplate, podFrom, previewOf } from '../../framework/workloads.js';
import { copyForCommand, droppedClaims, without } from './copy.js';
import { withoutDevices } from './devices.js';
import type { TaskKind } from './job.js';
import { TASK } from './keys.js';
import { labelsToKeep, selectedBy } from './labels.js';
import { DEFAULT_CONTAINER, mendReferences } from './references.js';
import type { Task } from './task.js';

export interface TaskOrder {
  readonly kind: TaskKind;
  readonly task: Task;
  readonly namespace: string;
  /** The name of its Job. */
  readonly job: string;
  /** The workload's pod template, which a `command` task copies. */
  readonly own: Template;
}

/** Events for the workload, about what the copy lacks and its author may not expect. */
export type Warnings = (target: Identity) => Action[];
type Next = (pod: Template, warnings: Warnings) => Action[];

/** Reads what the task's pod depends on, and hands the pod to `next`. */
export function withTaskPod(order: TaskOrder, view: View, next: Next): Action[] {
  const { kind, task, namespace, own } = order;
  const { source } = task;
  const noSlot = slotsOf(view.plugins)?.optOut;
  if (source.kind === 'template') {
    const template = findTemplate(namespace, source.name, view.cluster);
    if (typeof template === 'string') return [];
    // A device that only admission adds must not queue the task behind its own replica.
    const exempt = kind === 'run-after-ready' && !previewOf(template, view).takesSlot;
    return next(asTask(template, exempt ? noSlot : undefined, order, view), () => []);
  }
  return withLimitRanges(namespace, (ranges) => {
    const copy = withoutDevices(copyForCommand(own, task, source.command), ranges, view);
    const pod = asTask(copy, noSlot, order, view);
    return withKeptLabels(pod, order, view, (labelled, labelWarnings) =>
      next(mendReferences(labelled, own), (target) => [...copyWarnings(order, target), ...labelWarnings(target)]),
    );
  });
}

function asTask(base: Template, labels: Labels | undefined, { kind, task }: TaskOrder, { config }: View): Template {
  const { metadata, spec } = podFrom(base, { ...labels, ...task.labels, [TASK]: kind }, task.annotations, config);
  // A task with a task of its own would never end.
  const annotations = without(metadata?.annotations ?? {}, (key) => key.startsWith(`${PREFIX}run-`));
  return { metadata: { ...metadata, annotations }, spec };
}

/** Without the right to list them, the task still runs, and still takes no slot. */
function withLimitRanges(namespace: string, next: (ranges: readonly RawLimitRange[]) => Action[]): Action[] {
  return [{ kind: 'list', ref: { kind: 'LimitRange', namespace }, next, refused: () => next([]) }];
}

function withKeptLabels(pod: Template, { own, namespace, job }: TaskOrder, { config }: View, next: Next): Action[] {
  const given = pod.metadata?.labels ?? {};
  const kept = without(labelsToKeep(own.metadata?.labels, config), (key) => Object.hasOwn(given, key));
  if (Object.keys(kept).length === 0) return next(pod, () => []);
  const keepAllBut = (dropped: readonly { readonly key: string; readonly why: string }[]): Action[] => {
    const labels = { ...without(kept, (key) => dropped.some((each) => each.key === key)), ...given };
    return next({ ...pod, metadata: { ...pod.metadata, labels } }, (target) =>
      dropped.map(({ key, why }) => warn(target, 'TaskDropsLabel', `Job ${job} runs without the label ${key}: ${why}`)),
    );
  };
  const selecting = (service: RawService): { key: string; why: string }[] => {
    const why = `Service ${service.metadata.name ?? ''} would select its pod; add a label of the workload to that selector`;
    return selectedBy(service, kept, given).map((key) => ({ key, why }));
  };
  const why = 'Berth may not list Services, so it cannot tell whether one would select its pod';
  return [
    {
      kind: 'list',
      ref: { kind: 'Service', namespace },
      next: (services) => keepAllBut(services.flatMap(selecting)),
      refused: () => keepAllBut(Object.keys(kept).map((key) => ({ key, why }))),
    },
  ];
}

/** Each of these follows the name of the task's Job. */
export function copySurprises(task: Task, own: Template): { claims: string[]; container: string[] } {
  const claims = droppedClaims(own, task).map(
    ({ volume, claim, container }) =>
      `runs without the claim ${claim}, which container ${container} mounts; to keep it, add "volumes: [${volume}]" to the task`,
  );
  const [first, ...others] = own.spec.containers.map(({ name }) => name);
  const preferred = others.find((name) => name === own.metadata?.annotations?.[DEFAULT_CONTAINER]);
  if (task.container !== undefined || preferred === undefined) return { claims, container: [] };
  const words = `copies the first container, ${first ?? ''}, but the default container is ${preferred}; to copy that, add "container: ${preferred}" to the task`;
  return { claims, container: [words] };
}

function copyWarnings({ task, own, job }: TaskOrder, target: Identity): Action[] {
  const { claims, container } = copySurprises(task, own);
  return [
    ...claims.map((words) => warn(target, 'TaskDropsClaim', `Job ${job} ${words}`)),
    ...container.map((words) => warn(target, 'TaskCopiesFirstContainer', `Job ${job} ${words}`)),
  ];
}
