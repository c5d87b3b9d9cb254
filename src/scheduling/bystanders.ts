import { isOutdated } from '../controller/executor.js';
import type { Runtime } from '../controller/runtime.js';
import { Ticker } from '../controller/ticker.js';
import { messageOf } from '../api/errors.js';
import { misfitOf } from '../fit/fit.js';
import { isUnschedulable, isWaiting, steeredNodeOf, type Pod } from '../cache/pod.js';
import { keyOf } from '../api/refs.js';
import type { View } from '../framework/plugin.js';
import { viewOf } from '../framework/view.js';
import { isParked } from './attempts.js';
import { wake } from './steers.js';

/** For kube-scheduler to see that a nomination is gone, and to report an attempt that it had begun before. */
const SETTLE_MS = 300;

/**
 * The built-in filters count a nominated pod against its node. Before 1.33, a pod that they refused for that is not
 * tried again when the nomination goes. So Berth wakes the pods that one of its own may have kept out.
 */
export class Bystanders {
  /** The node of each of Berth's nominations, by the pod's UID. */
  private readonly nominations = new Map<string, string>();
  /** When each node last lost one. */
  private readonly vacated = new Map<string, number>();
  private readonly ticker: Ticker;

  constructor(
    private readonly runtime: Runtime,
    private readonly mayWake: () => boolean,
  ) {
    this.ticker = new Ticker('bystanders', () => this.pass(), runtime);
    runtime.cluster.subscribe((change) => {
      if (change.kind === 'pod') this.follow(change.pod.uid);
    });
  }

  private follow(uid: string): void {
    const pod = this.runtime.cluster.pods.get(uid);
    const before = this.nominations.get(uid);
    const node = pod && isWaiting(pod) ? pod.nominatedNode : undefined;
    if (node === before) return;
    if (node !== undefined && pod && node === steeredNodeOf(pod)) this.nominations.set(uid, node);
    else this.nominations.delete(uid);
    if (before !== undefined && before !== pod?.nodeName) this.vacate(before);
  }

  private vacate(node: string): void {
    this.vacated.set(node, this.runtime.now());
    this.ticker.poke(SETTLE_MS);
  }

  private async pass(): Promise<void> {
    const { runtime } = this;
    const due = [...this.vacated].filter(([, at]) => runtime.isFresh() && runtime.now() >= at + SETTLE_MS);
    const nodes = due.map(([node]) => node);
    for (const node of nodes) this.vacated.delete(node);
    if (this.vacated.size > 0) this.ticker.poke(SETTLE_MS / 2);
    if (nodes.length === 0 || !this.mayWake()) return;
    for (const [pod, node] of keptOut(nodes, viewOf(runtime.cluster, runtime.config, runtime.now()))) {
      await wake(pod, undefined, runtime).catch((error: unknown) => {
        if (isOutdated(error)) this.vacate(node);
        else runtime.log.warn({ pod: keyOf(pod), error: messageOf(error) }, 'cannot wake a pod');
      });
    }
  }
}

/** The pods that only the built-in filters have refused, each with one of the nodes that it would fit now. */
function keptOut(nodes: readonly string[], view: View): [Pod, string][] {
  const sites = nodes.flatMap((name) => view.site(name) ?? []);
  return view.cluster.stalled.items.flatMap((pod): [Pod, string][] => {
    if (!isUnschedulable(pod) || isParked(pod) || pod.nominatedNode !== undefined) return [];
    const others = view.fork();
    others.unseat(pod);
    const misfit = misfitOf(pod, others);
    const site = [...others.resolve(sites)].find((each) => misfit(each) === undefined);
    return site ? [[pod, site.name]] : [];
  });
}
