// The usual mistakes for which the API server refuses a workload, although it would accept the pods.
import { z } from 'zod';
import { selects } from '../api/selectors.js';
import { cause } from '../framework/report.js';
import { mistake, type Mistake, type Path } from './mistake.js';
import { fieldAt, shapeMistakes, typeOf, type Workload } from './workloads.js';

const SELECTING = ['apps/Deployment', 'apps/ReplicaSet', 'apps/StatefulSet', 'apps/DaemonSet'];
const ENDING = ['batch/Job', 'batch/CronJob'];

const requirement = z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() });
const selectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z.array(requirement).optional(),
});

export function refusalsOf(workload: Workload): Mistake[] {
  const { kind, object, path, template } = workload;
  const refuse = (field: Path, why: string, fix: string): Mistake =>
    mistake(workload, field, cause('workload', `The API server would refuse the ${kind}: ${why}`, fix));
  const { restartPolicy = 'Always', activeDeadlineSeconds } = template.spec;
  const [policy, selector] = [
    [...path, 'spec', 'restartPolicy'],
    ['spec', 'selector'],
  ];
  if (ENDING.includes(typeOf(object)) && restartPolicy === 'Always')
    return [refuse(policy, 'its pods would always be restarted', 'set restartPolicy to Never or OnFailure')];
  if (!SELECTING.includes(typeOf(object))) return [];
  const parsed = selectorSchema.safeParse(fieldAt(object, selector)).data;
  return [
    ...shapeMistakes(workload, selector, selectorSchema),
    parsed &&
      !selects(parsed, template.metadata?.labels ?? {}) &&
      refuse(selector, 'its selector does not match the labels of its pod template', 'make them agree'),
    restartPolicy !== 'Always' && refuse(policy, `its restartPolicy is ${restartPolicy}`, 'remove it, or use a Job'),
    activeDeadlineSeconds !== undefined &&
      refuse([...path, 'spec', 'activeDeadlineSeconds'], 'its pods have a deadline', 'remove it, or use a Job'),
  ].filter((each) => typeof each === 'object');
}
