import { formatDuration } from '../../api/duration.js';
import { duration, flag } from '../../config/fields.js';
import { configSection } from '../../config/schema.js';

export const NAME = 'defragment';

export const defragmentConfig = configSection(
  NAME,
  { enabled: flag(false), after: duration('1m'), cooldown: duration('1h', 1000) },
  ({ enabled, after, cooldown }) => ({ enabled, after: formatDuration(after), cooldown: formatDuration(cooldown) }),
);
