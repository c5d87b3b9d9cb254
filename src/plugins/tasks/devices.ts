// A task's copy uses none of the devices that take a slot, since its replica may hold the only one.
import type { Container, Quantities, RawLimitRange, Template } from '../../api/manifest.js';
import { parseAmounts } from '../../api/quantity.js';
import { isDevice } from '../../cache/gpus.js';
import type { View } from '../../framework/plugin.js';

/** A LimitRange fills in only what a container leaves out, so the copy asks for 0 of each device that one would add. */
export function withoutDevices(
  { metadata, spec }: Template,
  ranges: readonly RawLimitRange[],
  { config }: View,
): Template {
  const limits = ranges.flatMap((range) => range.spec?.limits ?? []);
  const allowsZero = (resource: string): boolean =>
    limits.every(({ min, maxLimitRequestRatio }) => !parseAmounts(min)[resource] && !maxLimitRequestRatio?.[resource]);
  const zeros = limits
    .flatMap((limit) => Object.keys({ ...limit.default, ...limit.defaultRequest }))
    .filter((resource) => isDevice(resource, config) && allowsZero(resource))
    .map((resource) => [resource, '0'] as const);
  const strip = (quantities: Quantities | undefined): Quantities | undefined => {
    const entries = [...Object.entries(quantities ?? {}).filter(([resource]) => !isDevice(resource, config)), ...zeros];
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  };
  const trim = ({ resources, ...container }: Container): Container => ({
    ...container,
    resources: { requests: strip(resources?.requests), limits: strip(resources?.limits) },
  });
  const containers = { containers: spec.containers.map(trim), initContainers: spec.initContainers?.map(trim) };
  return { metadata, spec: { ...spec, ...containers } };
}
