// Evaluates the CEL selectors of claims and device classes, with the functions that Kubernetes adds for devices.
import { Environment } from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import type { DeviceAttribute, RawDevice } from '../../api/manifest.js';
import { parseQuantity } from '../../api/quantity.js';

/** A quantity or a version. Each is compared part by part, and a part that is not a number cannot be compared. */
class Ordered {
  constructor(readonly parts: readonly number[]) {}

  static quantity(text: string): Ordered {
    return new Ordered([parseQuantity(text, 3) ?? NaN]);
  }

  static version(text: string): Ordered {
    return new Ordered(text.split('.').map(Number));
  }

  compareTo({ parts }: Ordered): bigint {
    const differences = this.parts.map((part, index) => part - (parts[index] ?? NaN));
    return BigInt(Math.sign(differences.find((difference) => difference !== 0) ?? 0));
  }
}

const environment = new Environment({ enableOptionalTypes: true, limits: { maxAstNodes: 300 } })
  .registerType('Ordered', Ordered)
  .registerVariable('device', 'map')
  .registerFunction('quantity(string): Ordered', (text: string) => Ordered.quantity(text))
  .registerFunction('semver(string): Ordered', (text: string) => Ordered.version(text))
  .registerFunction('Ordered.compareTo(Ordered): int', (a: Ordered, b: Ordered) => a.compareTo(b))
  .registerFunction('Ordered.isGreaterThan(Ordered): bool', (a: Ordered, b: Ordered) => a.compareTo(b) > 0)
  .registerFunction('Ordered.isLessThan(Ordered): bool', (a: Ordered, b: Ordered) => a.compareTo(b) < 0)
  .registerOperator('Ordered == Ordered', (a: Ordered, b: Ordered) => a.compareTo(b) === 0n)
  .registerFunction('string.matchesRe2(string): bool', (text: string, pattern: string) =>
    RE2JS.compile(pattern).matcher(text).find(),
  );

/** The macros that loop. A tenant writes the selector, so one that could run for long is not evaluated. */
const LOOP = /\.\s*(all|exists|exists_one|map|filter)\s*\(/;

const programs = new LRUCache<string, (context: object) => unknown>({
  max: 1000,
  // The library's own `matches` uses JavaScript's regular expressions, which can take exponential time.
  memoMethod: (expression) => environment.parse(expression.replace(/\.\s*matches\s*\(/g, '.matchesRe2(')),
});

/** Values by domain and name. A name without a domain belongs to the driver's. */
function byDomain<T>(
  driver: string,
  values: Readonly<Record<string, T>>,
  read: (value: T) => unknown,
): Map<string, unknown> {
  const domains = new Map<string, Map<string, unknown>>();
  for (const [qualified, value] of Object.entries(values)) {
    const [name = '', domain = driver] = qualified.split('/').reverse();
    domains.set(domain, (domains.get(domain) ?? new Map<string, unknown>()).set(name, read(value)));
  }
  return domains;
}

function valueOf({ string, int, bool, version }: DeviceAttribute): unknown {
  return string ?? bool ?? (int === undefined ? Ordered.version(version ?? '') : BigInt(int));
}

/** Whether the device meets all the selectors. Undefined if Berth cannot tell. */
export function meetsSelectors(selectors: readonly string[], driver: string, raw: RawDevice): boolean | undefined {
  const device = {
    driver,
    attributes: byDomain(driver, raw.attributes ?? {}, valueOf),
    capacity: byDomain(driver, raw.capacity ?? {}, ({ value }) => Ordered.quantity(value)),
  };
  try {
    for (const expression of selectors) {
      const result = LOOP.test(expression) ? undefined : programs.memo(expression)({ device });
      if (result !== true) return result === false ? false : undefined;
    }
    return true;
  } catch {
    // The selector uses a function that Berth lacks, or an attribute that the device lacks.
    return undefined;
  }
}
