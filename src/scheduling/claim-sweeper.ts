import pLimit from 'p-limit';
import { errorFields } from '../api/failures.js';
import { CLAIM_SWEEP_MS, SUCCESSOR_MS } from '../api/timing.js';
import { covers } from '../cache/objects.js';
import { isFinished } from '../cache/pod.js';
import { mayReconcile, type Runtime } from '../controller/runtime.js';
import { Pass } from '../controller/timers.js';
import { isLostRace, type Claims } from './claims.js';
import { nodeOf, type Store } from './store.js';

const AT_ONCE = 8;

/** Frees the claims of pods that have ended or were never bound. Time only decides when to look; it frees nothing. */
export class ClaimSweeper {
  /** The holders that the last pass did not find running on their node, and since when. */
  private suspected = new Map<string, number>();
  private readonly pass: Pass;

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly claims: Claims,
  ) {
    this.pass = new Pass('claims', () => this.sweep(), runtime.timers, CLAIM_SWEEP_MS);
  }

  /** Call often. */
  tick(): void {
    if (this.runtime.cluster.claims.size > 0) this.pass.request();
  }

  private async sweep(): Promise<void> {
    await pLimit(AT_ONCE).map(this.findSuspects(), async ([node, suspects]) => {
      if (!mayReconcile(this.runtime)) return;
      await this.claims.release(node, suspects).catch((error: unknown) => {
        if (!isLostRace(error)) this.runtime.log.warn({ node, ...errorFields(error) }, 'cannot release a claim');
      });
    });
  }

  /** By the subject of each claim that is due for a release, the holders to check. */
  private findSuspects(): Map<string, Set<string>> {
    const { cluster } = this.runtime;
    const due = new Map<string, Set<string>>();
    const suspected = new Map<string, number>();
    const now = this.runtime.now();
    for (const claim of mayReconcile(this.runtime) ? cluster.claims.values() : []) {
      const { node, holders, version } = claim;
      if (holders?.length === 0 && !this.claims.mayHaveUnlisted(claim)) due.set(node, new Set());
      for (const { uid } of holders ?? []) {
        const pod = cluster.pods.get(uid);
        const phase = this.store.get(uid)?.state.phase;
        const isComing = phase && phase.name !== 'Nominated' && covers(node, nodeOf(phase));
        if ((pod && covers(node, pod.nodeName) && !isFinished(pod)) || isComing) continue;
        const key = `${uid}@${version}`;
        const since = this.suspected.get(key);
        suspected.set(key, since ?? now);
        const patience = cluster.waitingForSlot.items.length > 0 && cluster.hasLeft(uid, node) ? SUCCESSOR_MS : 0;
        if (since !== undefined && now >= since + patience)
          due.set(node, (due.get(node) ?? new Set<string>()).add(uid));
      }
    }
    this.suspected = suspected;
    return due;
  }
}
