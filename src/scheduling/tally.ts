import type { Holder } from '../cache/objects.js';
import { slotKeyOf } from '../cache/pod.js';

export interface Usage {
  readonly slots: number;
  readonly gpus: number;
}

/** Adds up what pods hold. Pods that share a slot are one job, and a job that asks for no GPU counts as one GPU. */
export class Tally {
  private readonly counted = new Set<string>();
  /** For each slot, the GPUs that its pods ask for. */
  private readonly jobs = new Map<string, number>();
  private gpus = 0;

  /** `leastOf` gives the GPUs that a slot takes whichever of its pods are counted. */
  constructor(
    holders: Iterable<Holder>,
    private readonly leastOf: (slot: string) => number = () => 0,
  ) {
    for (const holder of holders) this.add(holder);
  }

  /** The usage if this pod were added. A pod that is counted already adds nothing. */
  with(holder: Holder): Usage {
    if (this.counted.has(holder.uid)) return { slots: this.jobs.size, gpus: this.gpus };
    const asked = this.jobs.get(slotKeyOf(holder));
    const least = this.leastOf(slotKeyOf(holder)) || 1;
    const before = asked === undefined ? 0 : Math.max(least, asked);
    const after = Math.max(least, (asked ?? 0) + (holder.gpus ?? 0));
    return { slots: this.jobs.size + Number(asked === undefined), gpus: this.gpus - before + after };
  }

  add(holder: Holder): void {
    if (this.counted.has(holder.uid)) return;
    this.gpus = this.with(holder).gpus;
    this.jobs.set(slotKeyOf(holder), (this.jobs.get(slotKeyOf(holder)) ?? 0) + (holder.gpus ?? 0));
    this.counted.add(holder.uid);
  }
}
