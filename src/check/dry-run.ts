// Asks the API server what admission would make of a pod: its priority, defaults from LimitRanges and RuntimeClasses,
// and the work of webhooks. A dry run stores nothing.
import type { RawPod } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import { advice, cause } from '../framework/report.js';
import { hasCode, type Api } from '../kube/api.js';
import { explainRefusal } from '../lifecycle/workloads.js';
import type { Live } from './check.js';
import type { Entry } from './documents.js';

type Admitted = Awaited<ReturnType<Live['admit']>>;

/** The kinds that admission wants to exist before a pod that names them. */
const NEEDED_FIRST = ['Namespace', 'ServiceAccount', 'PriorityClass', 'RuntimeClass'];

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
