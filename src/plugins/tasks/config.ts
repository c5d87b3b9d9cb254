import { z } from 'zod';
import { configSection } from '../../config/schema.js';

const label = z
  .string({ error: 'expected a label as key or key=value, such as sidecar.istio.io/inject=false' })
  .regex(/^([a-z0-9][-a-z0-9.]*\/)?[A-Za-z0-9][-\w.]*(=[-\w.]*)?$/);

/** A label that opts in to a mesh is not among them, because a task with a proxy may never end. */
const KEEP_LABELS = [
  'sidecar.istio.io/inject=false',
  'istio.io/dataplane-mode=none',
  'kuma.io/sidecar-injection=disabled',
  'kuma.io/sidecar-injection=false',
  'azure.workload.identity/use',
  'aadpodidbinding',
];

export const tasksConfig = configSection('tasks', {
  keepLabels: z.array(label, { error: 'expected a list of labels' }).default(KEEP_LABELS),
});
