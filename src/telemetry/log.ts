import { pino, type Logger } from 'pino';

export type Log = Logger;

/** One JSON object a line on standard output. Messages are fixed; values go in fields. */
export function createLog(level: string): Log {
  return pino({
    level,
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  });
}
