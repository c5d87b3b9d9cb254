import { LRUCache } from 'lru-cache';
import { errorFields, ExpectedError } from '../api/failures.js';
import { QUEUE_GATE } from '../api/keys.js';
import type { Manifest } from '../api/manifest.js';
import { keyOf, pathOf } from '../api/refs.js';
import type { Versioned } from '../cache/objects.js';
import type { Action, Mark } from '../framework/actions.js';
import { hasCode, lacksRight, type ApiError } from '../kube/api.js';
import { Events } from '../kube/events.js';
import { JOB_FINALIZER } from '../lifecycle/job-tracking.js';
import type { Runtime } from './runtime.js';

/** An action was planned from a view that has been overtaken. Planning again is the remedy. */
class Outdated extends ExpectedError {}

/** Whether Berth or the API server has found that the plan's view was overtaken. */
export function isOutdated(error: unknown): boolean {
  return (
    error instanceof Outdated ||
    hasCode(error, 404, 409) ||
    (hasCode(error, 422) && error.message.includes('metadata.uid'))
  );
}

/** Carries out what the plugins plan. */
export class Executor {
  private readonly events: Events;
  /** By UID, the last resourceVersion that this process has overwritten. Another write at that version could only fail. */
  private readonly replaced = new LRUCache<string, string>({ max: 5000 });

  constructor(private readonly runtime: Runtime) {
    this.events = new Events(runtime.api);
  }

  /** `allowed` is asked before every action, since leadership or the view can be lost half-way. */
  async perform(actions: readonly Action[], allowed: () => boolean = () => true): Promise<void> {
    for (const action of actions) {
      if (!allowed()) throw new Outdated('no longer allowed to act');
      await this.perform(await this.one(action), allowed);
    }
  }

  private async one(action: Action): Promise<readonly Action[]> {
    const { api, log, metrics } = this.runtime;
    switch (action.kind) {
      case 'event':
        await this.events.write(action).catch((error: unknown) => {
          log.warn(
            { object: keyOf(action.target), reason: action.reason, ...errorFields(error) },
            'cannot write an Event',
          );
        });
        return [];
      case 'mark':
        return this.mark(action).then(
          () => action.done?.() ?? [],
          (error: unknown) => {
            if (action.refused && isFinalRefusal(error)) return action.refused(error.message);
            throw error;
          },
        );
      case 'expire':
        try {
          await api.patch(pathOf(action.target), {
            metadata: { uid: action.target.uid },
            spec: { activeDeadlineSeconds: 1 },
          });
        } catch (error) {
          if (isFinalRefusal(error)) return action.refused(error.message);
          throw error;
        }
        log.info({ pod: keyOf(action.target) }, 'failed a pod');
        return [];
      case 'suspend': {
        const { target, suspend, annotations } = action;
        await api.patch(pathOf(target), {
          metadata: { resourceVersion: target.version, annotations },
          spec: { suspend },
        });
        log.info({ job: keyOf(target) }, suspend ? 'suspended a Job' : 'resumed a Job');
        return [];
      }
      case 'ungate': {
        const schedulingGates = [{ name: QUEUE_GATE, $patch: 'delete' }];
        await api.patch(pathOf(action.target), { metadata: { uid: action.target.uid }, spec: { schedulingGates } });
        return [];
      }

      case 'store': {
        const { name, read, labels, annotations } = action;
        const revision = read && { uid: read.uid, resourceVersion: read.version };
        await this.overwrite(read, () => this.runtime.leases.swap(name, revision, { labels, annotations }));
        return [];
      }
      case 'delete':
        await api.delete(pathOf(action.target), {
          preconditions: { uid: action.target.uid },
          propagationPolicy: 'Background',
        });
        log.info({ kind: action.target.kind, object: keyOf(action.target) }, 'deleted');
        return [];
      case 'create':
        return api.create<Manifest>(pathOf(action.ref), action.manifest).then(action.created, (error: unknown) => {
          if (isRefusal(error)) return action.refused(error.message);
          throw error;
        });
      case 'read':
        return action.next(await api.find<Manifest>(pathOf(action.ref)));
      case 'list':
        return api
          .list<Manifest>(pathOf(action.ref), { labelSelector: action.labelSelector })
          .then(action.next, (error: unknown) => {
            if (action.refused && isRefusal(error)) return action.refused();
            throw error;
          });
      case 'read-events':
        return action.next(await this.events.about(action.ref));
      case 'sample':
        metrics.record(action);
        return [];
    }
  }

  private async overwrite(read: Versioned | undefined, write: () => Promise<Manifest>): Promise<void> {
    if (read && this.replaced.get(read.uid) === read.version)
      throw new Outdated('the cache is behind an earlier write');
    const { metadata } = await write();
    if (read && metadata.resourceVersion !== read.version) this.replaced.set(read.uid, read.version);
  }

  private async mark({ target, annotations, conditions, phase, jobTracking, dryRun }: Mark): Promise<void> {
    const hasStatus = target.kind !== 'ControllerRevision';
    await this.overwrite(target, () =>
      this.runtime.api.patch<Manifest>(
        pathOf(target, hasStatus ? 'status' : undefined) + (dryRun ? '?dryRun=All' : ''),
        {
          metadata: {
            resourceVersion: target.version,
            annotations,
            ...(jobTracking !== undefined && {
              [jobTracking ? 'finalizers' : '$deleteFromPrimitiveList/finalizers']: [JOB_FINALIZER],
            }),
          },
          status: hasStatus ? { conditions, phase } : undefined,
        },
      ),
    );
    if (phase) this.runtime.log.info({ pod: keyOf(target) }, 'failed a pod');
  }
}

function isRefusal(error: unknown): error is ApiError {
  return hasCode(error, 400, 403, 404, 413, 422) || (hasCode(error, 500) && error.message.includes('webhook'));
}

/** A refusal that a plan may answer with a step that cannot be undone. */
function isFinalRefusal(error: unknown): error is ApiError {
  return isRefusal(error) && !isOutdated(error) && !lacksRight(error);
}
