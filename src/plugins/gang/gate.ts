// Until its gang is whole, a member can only fail, and each failure holds kube-scheduler up for a write.
import { lookaheadOf } from '../../cache/gpus.js';
import { DEEP, gateIf } from '../../queue/gated.js';
import { gangOf, gangsOf } from './gangs.js';
import { gangJobs, widthOf } from './jobs.js';
import { membershipOf } from './keys.js';

/** A gang that has not started counts at its full size, however few of its pods have come. */
export const gate = gateIf(({ pod }, { cluster, config }) => {
  const own = membershipOf(pod);
  if (!own) return false;
  // A new pod's gang is not in the cache yet. Under `auto`, its Job has the size.
  const job = gangJobs(cluster).get(pod.controller?.uid ?? '');
  const ownSize = own.size ?? gangOf(pod, cluster)?.size ?? (job ? widthOf(job) : 1);
  const waiters = gangsOf(cluster)
    .all()
    .filter(({ key, bound, starters }) => key !== own.key && bound.length === 0 && starters[0]?.takesSlot)
    .reduce((sum, { size }) => sum + size, ownSize);
  return waiters >= Math.max(DEEP, lookaheadOf(config));
});
