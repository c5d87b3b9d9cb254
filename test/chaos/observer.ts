import type { Api } from '../../src/kube/api.js';
import { Reflector } from '../../src/kube/reflector.js';
import { pathOf } from '../../src/api/refs.js';
import type { LivePod } from '../../src/sandbox/pod-watch.js';
import { waitFor } from '../../src/sandbox/wait.js';
import { createLog } from '../../src/telemetry/log.js';
import { History, type Change } from './history.js';
import { PROMISES } from './promises.js';

export interface Violation {
  readonly promise: string;
  readonly detail: string;
}

/** Watches all pods straight from the API server, past every proxy, and checks each change. */
export class Observer {
  readonly history = new History();
  readonly violations: Violation[] = [];
  private readonly reported = new Set<string>();
  private readonly stopping = new AbortController();

  constructor(
    private readonly api: Api,
    private readonly note: (line: string) => void,
  ) {}

  async start(): Promise<void> {
    const reflector = new Reflector<LivePod, LivePod>(
      this.api,
      { path: pathOf({ kind: 'Pod' }), watchSeconds: 60 },
      {
        slim: (pod) => pod,
        set: (pod) => this.check(this.record(pod, false, true)),
        remove: (pod) => this.check(this.record(pod, true, true)),
        replace: (pods) => this.catchUp(pods),
      },
      createLog('silent'),
    );
    void reflector.run(this.stopping.signal);
    await waitFor('the observer is watching', () => reflector.live);
  }

  stop(): void {
    this.stopping.abort();
    this.api.close();
  }

  /** A restart of the API server leaves a gap. The whole new state is taken in first, since its order is unknown. */
  private catchUp(pods: readonly LivePod[]): void {
    const present = new Set(pods.map(({ metadata }) => metadata.uid));
    for (const pod of this.history.all()) if (!present.has(pod.metadata.uid)) this.history.record(pod, true);
    for (const change of pods.map((pod) => this.record(pod, false, false))) this.check(change);
  }

  private record(pod: LivePod, gone: boolean, exact: boolean): Change {
    const before = this.history.lives.get(pod.metadata.name)?.pod;
    this.history.record(pod, gone);
    const state = gone ? 'gone' : stateOf(pod);
    if (!before || state !== stateOf(before)) this.note(`    ${pod.metadata.name} ${state}`);
    return { pod, before, exact };
  }

  private check(change: Change): void {
    for (const [promise, check] of Object.entries(PROMISES)) {
      for (const words of check(change, this.history)) {
        const detail = `${change.pod.metadata.name}: ${words}`;
        if (this.reported.has(detail)) continue;
        this.reported.add(detail);
        this.violations.push({ promise, detail });
        this.note(`BROKEN: ${promise}: ${detail}`);
      }
    }
  }
}

function stateOf({ metadata, spec, status }: LivePod): string {
  const marks = (status.conditions ?? [])
    .filter(({ type, status }) => status === 'True' && /^(Ready|DisruptionTarget|berth\..*)$/.test(type))
    .map(({ type, reason }) => reason ?? type);
  const node = spec.nodeName && `on ${spec.nodeName}`;
  return [status.phase, node, metadata.deletionTimestamp && 'Terminating', ...marks.sort()].filter(Boolean).join(' ');
}
