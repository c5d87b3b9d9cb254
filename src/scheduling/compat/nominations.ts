// The built-in filters count a nominated pod against its node. So a nomination of Berth's must not outlive its purpose,
// and the pods that it kept out must get another try.
import { ORPHAN_MS, SETTLE_MS } from '../../api/timing.js';
import { isParked, isStalled, isUnschedulable, isWaiting, ownNominationOf, type Pod } from '../../cache/pod.js';
import type { Runtime } from '../../controller/runtime.js';
import { Pass } from '../../controller/timers.js';
import { misfitOf } from '../../fit/fit.js';
import type { Work } from '../../framework/work.js';
import { isClearingFor } from '../../lifecycle/eviction.js';
import type { Store } from '../store.js';
import type { Writer } from '../writer.js';

export class Nominations {
  /** The nodes that have lost a nomination, by when kube-scheduler has had time to see it. */
  private readonly vacated = new Set<string>();
  private readonly pass: Pass;

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly writer: Writer,
  ) {
    const { cluster, timers } = runtime;
    this.pass = new Pass('vacated', (inSlices) => inSlices(this.retryKeptOut()), timers);
    cluster.subscribe((change) => {
      if (change.kind !== 'pod') return;
      const pod = cluster.pods.get(change.pod.uid);
      const before = change.before && isWaiting(change.before) ? ownNominationOf(change.before) : undefined;
      const after = pod?.nodeName ?? (pod && isWaiting(pod) ? pod.nominatedNode : undefined);
      if (pod && isWaiting(pod) && ownNominationOf(pod) !== undefined) this.follow(pod.uid, false);
      if (before === undefined || before === after) return;
      timers.set(`vacated ${before}`, SETTLE_MS, () => {
        this.vacated.add(before);
        this.pass.request();
      });
    });
  }

  /** kube-scheduler leaves a nomination on a pod that cannot preempt, or that it does not try again. */
  private follow(uid: string, wasOrphan: boolean): void {
    const { cluster, timers } = this.runtime;
    if (timers.has(`nomination ${uid}`)) return;
    timers.set(`nomination ${uid}`, ORPHAN_MS / 2, () => {
      const pod = cluster.pods.get(uid);
      const node = pod && isWaiting(pod) ? ownNominationOf(pod) : undefined;
      if (!pod || node === undefined) return;
      const inUse = cluster.nodeOf(uid) === node || isClearingFor(pod, cluster.nodeInfos.get(node), this.runtime.now());
      const isOrphan = this.store.active && !inUse && (isStalled(pod) || !!this.store.get(uid)?.state.absent);
      if (isOrphan && wasOrphan) this.writer.nominate(pod, null);
      this.follow(uid, isOrphan);
    });
  }

  /** Before 1.33, a pod that was refused because another was nominated is not tried again when that nomination goes. */
  private *retryKeptOut(): Work<void> {
    if (!this.runtime.isFresh()) {
      this.pass.request(SETTLE_MS);
      return;
    }
    const nodes = [...this.vacated].map((name) => ({ name }));
    this.vacated.clear();
    const isKeptOut = (pod: Pod): boolean => isUnschedulable(pod) && !isParked(pod) && pod.nominatedNode === undefined;
    // kube-scheduler does not count these. If one has a pod's room or slot, Berth says so at the retry, and can wake it later.
    const onlyPlanned = nodes
      .flatMap(({ name }) => [...this.runtime.cluster.podsOn(name)].filter((pod) => pod.nominatedNode !== name))
      .filter((pod) => this.store.get(pod.uid)?.state.phase.name === 'Nominated');
    for (const { uid } of this.store.active ? this.runtime.cluster.stalled.items.filter(isKeptOut) : []) {
      const [pod, view] = [this.store.get(uid)?.pod, this.store.view()];
      if (!pod) continue;
      for (const each of [pod, ...onlyPlanned]) view.forget(each);
      const misfit = misfitOf(pod, view);
      if ([...view.nodeInfos(nodes)].some((info) => !misfit(info))) this.writer.retry(pod);
      yield;
    }
  }
}
