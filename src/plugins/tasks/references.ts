// Mends the parts of a task's copy that refer to something which the copy has dropped.
import { PREFIX } from '../../api/keys.js';
import type { Container, DownwardValue, Handler, Labels, Template, Volume } from '../../api/manifest.js';
import { labelOf } from '../../api/selectors.js';
import { DEFAULT_CONTAINER } from '../../api/templates.js';

/** Annotations of Kubernetes itself whose value is a container's name. */
const NAME_A_CONTAINER = [DEFAULT_CONTAINER, 'kubectl.kubernetes.io/default-logs-container'];
/** And those whose key ends in one. */
const FOR_A_CONTAINER = /^container\.(?:apparmor\.security\.beta|seccomp\.security\.alpha)\.kubernetes\.io\/(.*)$/;
/** A downward API file cannot hold a literal, so it reads a dropped value from an annotation with this prefix. */
const COPIED = `task.${PREFIX}copied-`;

/** `original` is the template that the copy was made from. */
export function mendReferences({ metadata, spec }: Template, original: Template): Template {
  const names = [...spec.containers, ...(spec.initContainers ?? [])].map(({ name }) => name);
  const isGone = (container: string | undefined): boolean => !!container && !names.includes(container);
  // The kubelet does not start a pod that asks for the resources of a container which it lacks.
  const isReadable = (value: DownwardValue | undefined): boolean => !isGone(value?.resourceFieldRef?.containerName);
  const droppedValue = (value: DownwardValue | undefined): string | undefined => {
    const [, map, key = ''] = /^metadata\.(labels|annotations)\['(.*)'\]$/.exec(value?.fieldRef?.fieldPath ?? '') ?? [];
    if (map !== 'labels' && map !== 'annotations') return undefined;
    return labelOf(metadata?.[map] ?? {}, key) === undefined ? labelOf(original.metadata?.[map] ?? {}, key) : undefined;
  };

  const mendContainer = (container: Container): Container => ({
    ...container,
    env: container.env
      ?.filter(({ valueFrom }) => isReadable(valueFrom))
      .map((variable) => {
        const value = droppedValue(variable.valueFrom);
        // The kubelet expands $(NAME) in a literal, and reads $$ as $.
        return value === undefined ? variable : { name: variable.name, value: value.replaceAll('$', () => '$$') };
      }),
  });

  const copied: [key: string, value: string][] = [];
  const mendFile = (file: DownwardValue): DownwardValue => {
    const value = droppedValue(file);
    if (value === undefined) return file;
    const key = `${COPIED}${copied.length}`;
    copied.push([key, value]);
    return { ...file, fieldRef: { fieldPath: `metadata.annotations['${key}']` } };
  };
  const mendSource = <T extends Pick<Volume, 'downwardAPI'>>(source: T): T => {
    const { downwardAPI } = source;
    const items = downwardAPI?.items?.filter(isReadable).map(mendFile);
    return items ? { ...source, downwardAPI: { ...downwardAPI, items } } : source;
  };
  const volumes = spec.volumes?.map((volume) => {
    const { projected } = volume;
    const sources = projected?.sources?.map(mendSource);
    return sources ? { ...volume, projected: { ...projected, sources } } : mendSource(volume);
  });

  const kept = Object.entries(metadata?.annotations ?? {}).filter(
    ([key, value]) => !isGone(NAME_A_CONTAINER.includes(key) ? value : FOR_A_CONTAINER.exec(key)?.[1]),
  );
  const annotations: Labels = Object.fromEntries([...kept, ...copied]);
  return {
    metadata: { ...metadata, annotations },
    spec: {
      ...spec,
      containers: spec.containers.map(mendContainer),
      initContainers: spec.initContainers?.map(mendContainer),
      volumes,
    },
  };
}

/** Drops the container's ports. Its probes and hooks get the numbers of those that they named. */
export function withoutPorts(container: Container): Container {
  const numbered = (handler: Handler | undefined): Handler | undefined => {
    const kind = handler?.httpGet ? 'httpGet' : 'tcpSocket';
    const call = handler?.[kind];
    const port = call && container.ports?.find(({ name }) => name === call.port)?.containerPort;
    return port === undefined ? handler : { ...handler, [kind]: { ...call, port } };
  };
  const each = (owner: object, fields: readonly string[]): object =>
    Object.fromEntries(fields.map((field) => [field, numbered(Reflect.get(owner, field) as Handler | undefined)]));
  const { lifecycle } = container;
  return {
    ...container,
    ...each(container, ['startupProbe', 'readinessProbe', 'livenessProbe']),
    lifecycle: lifecycle && { ...lifecycle, ...each(lifecycle, ['postStart', 'preStop']) },
    ports: undefined,
  };
}
