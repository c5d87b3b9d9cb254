// The kinds of values in a trace. A spelling that could mean two things, such as 1,234 or 01/02/2024, is refused.
import { parseDuration } from '../api/duration.js';
import { parseQuantity } from '../api/quantity.js';
import type { CellType } from './table.js';

/** About 300 years. A larger time is most likely in milliseconds, and would leave the range of dates. */
const MOST_SECONDS = 1e10;
const DATE = /^(\d{4})[-/](\d\d)[-/](\d\d)(?:[T ](\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/;

function parseNumber(text: string): number | undefined {
  // A comma before three digits may separate thousands. Any other is a decimal comma.
  const plain = /^[1-9]\d{0,2},\d{3}$/.test(text) ? '' : text.replace(',', '.');
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$/i.test(plain) ? Number(plain) : undefined;
}

function within(value: number | undefined, least: number, most: number): number | undefined {
  return value !== undefined && value >= least && value <= most ? value : undefined;
}

function whole(least: number, most: number): CellType<number> {
  return {
    parse(text) {
      const value = within(parseNumber(text), least, most);
      return Number.isInteger(value) ? value : undefined;
    },
    expected: `a whole number from ${least} to ${most}, in digits only`,
  };
}

export const COUNT = whole(0, 1e9);
/** The range that Kubernetes leaves to users. */
export const PRIORITY = whole(-2e9, 1e9);

/** In milliseconds since 1970. A time without a zone is taken as UTC, so that every machine reads it alike. */
export const DATE_TIME: CellType<number> = {
  parse(text) {
    const [, year, month, day, hour = '0', rest = '00', zone = 'Z'] = DATE.exec(text) ?? [];
    const date = `${year}-${month}-${day}`;
    const offset =
      zone === 'UTC' ? 'Z' : zone.replace(/^([+-]\d\d):?(\d\d)?$/, (_, h: string, m = '00') => `${h}:${m}`);
    const ms = Date.parse(`${date}T${hour.padStart(2, '0')}:${rest}${offset}`);
    // Date.parse takes 30 February for a day in March.
    return ms >= 0 && new Date(date).getUTCDate() === Number(day) ? ms : undefined;
  },
  expected: 'a time such as 2024-03-31 14:05:00',
};

function secondsToMs(seconds: number | undefined): number | undefined {
  return within(seconds, 0, MOST_SECONDS) === undefined ? undefined : Math.round((seconds ?? 0) * 1000);
}

/** In milliseconds. */
export const MOMENT: CellType<number> = {
  parse: (text) => secondsToMs(parseNumber(text)) ?? DATE_TIME.parse(text),
  expected: `${DATE_TIME.expected}, or seconds from any start, without thousands separators`,
};

/** In milliseconds. */
export const DURATION: CellType<number> = {
  parse(text) {
    const [, days = 0, hours, minutes, seconds] = /^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)$/.exec(text) ?? [];
    const onClock = ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds);
    return secondsToMs(hours === undefined ? (parseNumber(text) ?? (parseDuration(text) ?? NaN) / 1000) : onClock);
  },
  expected: 'seconds without thousands separators, or a duration such as 1h30m or 01:30:00',
};

/** A team is a namespace, whose name has no capitals. */
export const TEAM: CellType<string> = { parse: (text) => text.normalize('NFKC').toLowerCase(), expected: 'a name' };

export const CORES: CellType<number> = {
  parse: (text) => within(parseNumber(text) ?? (parseQuantity(text, 3) ?? NaN) / 1000, 0, 1e9),
  expected: 'cores, such as 8 or 500m',
};

export const BYTES: CellType<number> = {
  parse(text) {
    const bytes = parseNumber(text) ?? parseQuantity(text);
    // Nobody means 64 bytes.
    return bytes === 0 ? 0 : within(bytes, 2 ** 20, 2 ** 60);
  },
  expected: 'an amount with its unit, such as 64Gi',
};
