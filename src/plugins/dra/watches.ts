import type { RawDeviceClass, RawSlice } from '../../api/manifest.js';
import { indexOf, watch } from '../../cache/extensions.js';
import { expressionsOf, identify, type Versioned } from '../../cache/objects.js';

interface DeviceClass extends Versioned {
  readonly driver: string;
  readonly selectors: readonly string[];
  /** The extended resources that stand for a device of this class. */
  readonly resources: readonly string[];
}

/** Every vendor's classes name their driver in this way, and most are named after it too. */
const DRIVER = /device\.driver\s*==\s*["']([^"']+)["']/;

export const deviceClasses = watch<DeviceClass>({
  kind: 'DeviceClass',
  scope: 'cluster',
  optional: true,
  keyOf: ({ name }) => name,
  slim(raw: RawDeviceClass) {
    const identity = identify('DeviceClass', raw);
    const { extendedResourceName = [] } = raw.spec ?? {};
    const selectors = expressionsOf(raw.spec?.selectors);
    return {
      ...identity,
      selectors,
      driver: DRIVER.exec(selectors.join())?.[1] ?? identity.name,
      resources: [`deviceclass.resource.kubernetes.io/${identity.name}`].concat(extendedResourceName),
    };
  },
});

export interface Slice extends Versioned {
  readonly driver: string;
  /** Undefined for devices that several nodes can reach. */
  readonly node: string | undefined;
  readonly pool: string;
  readonly generation: number;
  readonly devices: number;
  /** The devices as JSON text, which is smaller than objects. They are read only before an eviction. */
  readonly deviceText: string;
  /** One of its devices can serve several claims at once. */
  readonly shared: boolean;
}

export const slices = watch<Slice>({
  kind: 'ResourceSlice',
  scope: 'cluster',
  optional: true,
  keyOf: ({ name }) => name,
  slim(raw: RawSlice) {
    const { driver, nodeName, pool, devices = [] } = raw.spec;
    return {
      ...identify('ResourceSlice', raw),
      driver,
      node: nodeName || undefined,
      pool: `${driver}/${pool.name}`,
      generation: pool.generation,
      devices: devices.length,
      deviceText: JSON.stringify(devices),
      shared: devices.some(({ allowMultipleAllocations }) => allowMultipleAllocations),
    };
  },
});

/** Those of no one node are under the empty name. */
export const slicesByNode = indexOf(slices, ({ node = '' }) => node);

/** While a driver publishes a pool again, only the slices of its latest generation count. */
export function currentSlices(all: ReadonlySet<Slice>): Slice[] {
  const own = [...all];
  return own.filter(
    ({ pool, generation }) => !own.some((other) => other.pool === pool && other.generation > generation),
  );
}
