import type { Quantities } from './manifest.js';

/** CPU in thousandths, everything else in whole units. */
export type Amounts = Readonly<Record<string, number>>;

const DECIMAL: Readonly<Record<string, number>> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const QUANTITY = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]))?$/;

/** The quantity times 10^scale, rounded up as Kubernetes does. Undefined if it is not a quantity. */
export function parseQuantity(value: string | number, scale = 0): number | undefined {
  const [, digits, binary, exponent, decimal] = QUANTITY.exec(String(value)) ?? [];
  if (digits === undefined) return undefined;
  // Scaling in the text keeps 0.1 and its like exact.
  const scaled = Number(`${digits}e${scale + Number(exponent ?? DECIMAL[decimal ?? ''] ?? 0)}`);
  return Math.ceil(scaled * 1024 ** (BINARY.indexOf(binary ?? '') + 1));
}

export function parseAmounts(quantities: Quantities | undefined): Record<string, number> {
  const amounts: Record<string, number> = {};
  for (const [name, value] of Object.entries(quantities ?? {})) {
    amounts[name] = parseQuantity(value, name === 'cpu' ? 3 : 0) ?? 0;
  }
  return amounts;
}

export function addAmounts(total: Record<string, number>, amounts: Amounts, sign = 1): Record<string, number> {
  for (const name in amounts) total[name] = (total[name] ?? 0) + sign * (amounts[name] ?? 0);
  return total;
}

export function formatAmount(name: string, amount: number): string {
  if (name === 'cpu') return amount % 1000 === 0 ? String(amount / 1000) : `${amount}m`;
  if (!/^(memory|ephemeral-storage|hugepages-)/.test(name) || amount < 1024) return String(amount);
  const power = Math.min(Math.floor(Math.log2(amount) / 10), BINARY.length);
  return `${Number((amount / 1024 ** power).toFixed(2))}${BINARY[power - 1] ?? ''}`;
}

/** Whether the amounts are no less than the others in any resource. */
export function isAtLeast(amounts: Amounts, others: Amounts): boolean {
  for (const name in others) if ((amounts[name] ?? 0) < (others[name] ?? 0)) return false;
  return true;
}
