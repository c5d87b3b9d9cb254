// Plans the entries of the queue, and remembers what has failed. A `Question` asks where some pods would go. After
// a "no", the search is repeated only after an event that could change the answer, or when the answer has grown old.

import { isAtLeast, type Amounts } from '../api/quantity.js';
import type { Assignment } from '../cache/cluster.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { answer, blockerOf, QUICK, type PlanOptions } from '../planner/planner.js';
import type { Blocker, PodGroup } from '../planner/pod-group.js';
import { ask, keyOfQuestion, sizelessShapeOf, type Question } from '../planner/question.js';
import { isUnique } from '../planner/signature.js';
import { Unfit } from '../planner/unfit.js';
import { LRUCache } from 'lru-cache';

/** The planner's last "no" to a question. It is renewed in place, once for all the pods that asked it. */
export interface Answer {
  readonly key: string;
  /** The group is over `LARGE_GROUP`, so filter calls repeat this answer and do not search again. */
  readonly large: boolean;
  /** The answer holds for every waiting pod with the same `signature` as the pod that asked. */
  isForLine: boolean;
  /** The failed search. Undefined if there was none, because a member must wait whatever room there is. */
  unfit: Unfit | undefined;
  blocker: Blocker | undefined;
}

export type Decision =
  /** `isContested` is false for a lone pod to which any node with room is as good as another. */
  | {
      readonly kind: 'start';
      readonly group: PodGroup;
      readonly assignments: readonly Assignment[];
      readonly isContested: boolean;
    }
  | { readonly kind: 'wait'; readonly group: PodGroup; readonly answer: Answer };

export type Asked = Question | Extract<Blocker, { kind: 'member' }>;

/** A larger pod group is planned in the background, and never while kube-scheduler waits for an answer. */
export const LARGE_GROUP = 100;
/** How many failed resource requests `tooLarge` keeps for pods that are otherwise alike. */
const MOST_SIZES = 16;

const BY_KEY_LENGTH = { maxSize: 8_000_000, sizeCalculation: (_: unknown, key: string): number => key.length + 100 };

export class Searches {
  private readonly answers = new LRUCache<string, Answer>(BY_KEY_LENGTH);
  /** A lone pod that asks for no less than one that has failed, and is otherwise alike, needs no search. */
  private readonly tooLarge = new LRUCache<string, { requests: Amounts; unfit: Unfit }[]>(BY_KEY_LENGTH);

  /**
   * `life` is how long this object is used. For one `pass`, it keeps no failure that affinity or spread had a part in:
   * a pod that the pass assumes could end that failure, and raises no event. If `lasting`, it keeps no quick search that
   * gave up, since a thorough search will follow.
   */
  constructor(private readonly life: 'pass' | 'lasting') {}

  /** The last answer to the question, if it still holds. */
  known(asked: Question): Answer | undefined {
    const last = this.last(asked);
    return last?.unfit?.holds(asked.view, asked.view.now) ? last : undefined;
  }

  *decide(group: PodGroup, view: View, options: PlanOptions = {}): Work<Decision> {
    const { lead, members, unplaced } = group;
    const asked = yield* ask(unplaced, view);
    const [only] = asked.kind === 'question' && members.length === 1 ? asked.members : [];
    const large = unplaced.length > LARGE_GROUP;
    const isAlike = !isUnique(lead) && !view.rejectedByScheduler(lead) && members.length === 1;
    if (asked.kind === 'member')
      return {
        kind: 'wait',
        group,
        answer: { key: keyOfAsked(asked), large, isForLine: isAlike, unfit: undefined, blocker: asked },
      };
    const known = this.known(asked);
    if (known) return { kind: 'wait', group, answer: known };

    const [kind, { requests }] = [only && sizelessShapeOf(only), lead.needs];
    const sizes = kind === undefined ? [] : (this.tooLarge.get(kind) ?? []);
    const holding = sizes.filter(({ unfit }) => unfit.holds(view, view.now));
    const smaller = holding.find((failed) => isAtLeast(requests, failed.requests))?.unfit;
    const outcome = smaller ?? (yield* answer(asked, options));
    if (outcome.kind === 'placement')
      return { kind: 'start', group, assignments: outcome.assignments, isContested: only?.filters.contested ?? true };

    const isPlain = !outcome.dependsOnPods && !outcome.gaveUp;
    if (kind !== undefined && isPlain && !smaller) {
      const others = holding.filter((failed) => !isAtLeast(failed.requests, requests));
      this.tooLarge.set(kind, [{ requests, unfit: outcome }, ...others].slice(0, MOST_SIZES));
    }
    const isForLine = isAlike && isPlain && !!only?.filters.filters.every(({ key }) => key !== undefined);
    const fresh = {
      key: keyOfAsked(asked, outcome.dependsOnPods),
      large,
      isForLine,
      unfit: outcome,
      blocker: blockerOf(outcome),
    };
    const isKept = this.life === 'pass' ? !outcome.dependsOnPods : !outcome.gaveUp || options.effort !== QUICK;
    return { kind: 'wait', group, answer: isKept ? this.remember(asked, fresh) : fresh };
  }

  private remember(asked: Question, fresh: Answer): Answer {
    const last = this.last(asked);
    if (last?.key === fresh.key) return Object.assign(last, fresh);
    if (last) this.answers.delete(last.key);
    this.answers.set(fresh.key, fresh);
    return fresh;
  }

  private last(asked: Question): Answer | undefined {
    if (this.answers.size === 0) return undefined;
    return this.answers.get(keyOfAsked(asked)) ?? this.answers.get(keyOfAsked(asked, true));
  }
}

export function keyOfAsked(asked: Asked, byLabels = false): string {
  return asked.kind === 'member' ? `${asked.pod.uid} ${asked.reason}` : keyOfQuestion(asked, byLabels);
}
