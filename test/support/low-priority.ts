// In a worker, unit tests run beside a control plane. They get only the CPU time that it leaves.
import { constants, setPriority } from 'node:os';

if (process.send) setPriority(constants.priority.PRIORITY_LOW);
