const UNITS: Readonly<Record<string, number>> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 3.6e6 };
/** Sticky, so that the search ends at the first text that is no part, and takes linear time. */
const PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/gy;

/** Milliseconds of a Go duration such as `1m30s`, or undefined if the text is not one. */
export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  let total = 0;
  const rest = text.replace(PART, (_part, amount: string, unit: string) => {
    total += Number(amount) * (UNITS[unit] ?? 0);
    return '';
  });
  return text !== '' && rest === '' && Number.isFinite(total) ? total : undefined;
}

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

/** The same, or whole days such as `7d`, which Go's durations lack. */
export function parseLongDuration(text: string): number | undefined {
  return /^\d{1,5}d$/.test(text) ? parseInt(text) * DAY_MS : parseDuration(text);
}

export function formatDuration(ms: number): string {
  if (ms > 0 && ms < 1000) return `${Math.round(ms)}ms`;
  const parts: [number, string][] = [
    [Math.floor(ms / 3.6e6), 'h'],
    [Math.floor(ms / 6e4) % 60, 'm'],
    [Math.round(ms % 6e4) / 1000, 's'],
  ];
  return parts.map(([amount, unit]) => (amount > 0 ? `${amount}${unit}` : '')).join('') || '0s';
}
