import { formatDuration } from '../../api/duration.js';
import { duration } from '../../config/fields.js';
import { configSection } from '../../config/schema.js';
import { NAME } from './keys.js';

export const gangConfig = configSection(NAME, { recoveryTimeout: duration('5m', 1000) }, ({ recoveryTimeout }) => ({
  recoveryTimeout: formatDuration(recoveryTimeout),
}));
