// Asks the API server what admission would make of a pod: its priority, defaults from LimitRanges and RuntimeClasses,
// and the work of webhooks. It also asks whether a workload is valid. A dry run stores nothing.
import type { RawPod } from '../api/manifest.js';
import { KINDS, pathOf, type Kind } from '../api/refs.js';
import { advice, cause } from '../framework/report.js';
import { hasCode, type Api, type ApiError } from '../kube/api.js';
import { explainRefusal } from '../lifecycle/workloads.js';
import type { Live } from './check.js';
import type { Entry } from './documents.js';
import { mistake, type Mistake } from './mistake.js';
import type { Workload } from './workloads.js';

type Admitted = Awaited<ReturnType<Live['admit']>>;

/** The kinds that admission wants to exist before a pod that names them. */
const NEEDED_FIRST = ['Namespace', 'ServiceAccount', 'PriorityClass', 'RuntimeClass'];

/** The API server's words for a change that no object of the kind allows. */
const UNCHANGEABLE = /field is immutable|updates to statefulset spec/;

export class DryRun {
  readonly notes = new Set<string>();
  /** The servers of a workload's clients differ only in their metadata. */
  private readonly answers = new Map<string, Promise<Admitted>>();

  constructor(
    private readonly api: Api,
    private readonly entries: readonly Entry[],
  ) {}

  async admit(pod: RawPod): Promise<Admitted> {
    const isServer = pod.metadata.ownerReferences?.[0]?.kind === 'Pod';
    const key = JSON.stringify([pod.metadata.namespace, isServer || pod.metadata, pod.spec]);
    const answer = this.answers.get(key) ?? this.ask(pod);
    this.answers.set(key, answer);
    const { pod: admitted, refusal } = await answer;
    const { labels, annotations } = isServer ? pod.metadata : admitted.metadata;
    return { pod: { metadata: { ...pod.metadata, labels, annotations }, spec: admitted.spec }, refusal };
  }

  /** A lack of rights, or of something that is applied first, is left to the dry run of the workload's pods. */
  async refusalOf(workload: Workload): Promise<Mistake | undefined> {
    const { kind, namespace, name, object } = workload;
    if (!(kind in KINDS) || !['apps/v1', 'batch/v1'].includes(object.apiVersion)) return undefined;
    const ref = { kind: kind as Kind, namespace };
    const refuse = (words: string, fix: string): Mistake => {
      const field = /\bspec(\.\w+)*/.exec(words)?.[0].split('.') ?? [];
      // An immutable field is quoted whole.
      const brief = words.replace(/^\S+ "[^"]*" is invalid: /, '').replace(/Invalid value: .{200,}: /s, '');
      return mistake(workload, field, cause('workload', `The API server would refuse the ${kind}: ${brief}`, fix));
    };
    const answer = (request: Promise<unknown>): Promise<ApiError | undefined> =>
      request.then(
        () => undefined,
        (error: unknown) => {
          if (hasCode(error, 400, 403, 404, 409, 422)) return error;
          throw error;
        },
      );
    const { labels, annotations } = object.metadata;
    const body = { ...object, metadata: { name, labels, annotations } };
    const creation = await answer(this.api.create(`${pathOf(ref)}?dryRun=All&fieldValidation=Strict`, body));
    if (!creation) return undefined;
    const path = `${pathOf({ ...ref, name })}?dryRun=All`;
    const contentType = 'application/merge-patch+json';
    const update = name === '' ? undefined : await answer(this.api.request('PATCH', path, body, { contentType }));
    if (update && UNCHANGEABLE.test(update.message)) return refuse(update.message, 'delete the one that exists first');
    // A patch keeps fields that kubectl would remove, so any other refusal of it may be false. A creation's is not.
    if (name !== '' && !update) return undefined;
    return hasCode(creation, 400, 422) ? refuse(creation.message, 'change what the message names') : undefined;
  }

  private async ask(pod: RawPod): Promise<Admitted> {
    const { namespace = '', labels, annotations } = pod.metadata;
    const body = { metadata: { generateName: 'berth-check-', labels, annotations }, spec: pod.spec };
    try {
      return { pod: await this.api.create<RawPod>(`${pathOf({ kind: 'Pod', namespace })}?dryRun=All`, body) };
    } catch (error) {
      if (!hasCode(error, 400, 403, 404, 422)) throw error;
      const words = error.message.replace(/^(pods|Pod) "berth-check-\w*" is (forbidden|invalid): /, '');
      const asWritten = { pod: this.withPriority(pod) };
      const excuse = words.includes('cannot create resource')
        ? `You may not create pods in namespace ${namespace}`
        : this.notYetThere(words);
      if (excuse !== undefined) {
        this.notes.add(`${excuse}, so pods are judged as they are written, without what admission would add.`);
        return asWritten;
      }
      const message = `The API server would refuse its pods: ${explainRefusal(words, namespace)}`;
      const refusal = words.includes('exceeded quota')
        ? advice('workload', message, 'wait for other pods to end, or raise the quota')
        : cause('workload', message, 'change what the message names');
      return { ...asWritten, refusal };
    }
  }

  private notYetThere(refusal: string): string | undefined {
    const words = refusal
      .toLowerCase()
      .replaceAll('service account', 'serviceaccount')
      .split(/[\s"/:]+/);
    const found = this.entries.find(
      ({ object: { kind, metadata } }) =>
        NEEDED_FIRST.includes(kind) &&
        words.some((word) => word.startsWith(kind.toLowerCase())) &&
        words.includes('found') &&
        words.includes(metadata.name ?? ''),
    )?.object;
    return found && `The ${found.kind} ${found.metadata.name ?? ''} does not exist yet`;
  }

  private withPriority(pod: RawPod): RawPod {
    const { priorityClassName } = pod.spec as { readonly priorityClassName?: string };
    const found = this.entries.find(
      ({ object }) => object.kind === 'PriorityClass' && object.metadata.name === priorityClassName,
    );
    const { value, preemptionPolicy } = (found?.object ?? {}) as { value?: unknown; preemptionPolicy?: string };
    return typeof value === 'number' ? { ...pod, spec: { ...pod.spec, priority: value, preemptionPolicy } } : pod;
  }
}
