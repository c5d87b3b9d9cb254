// Seeded random nodes and pods, drawn from few enough values that they often match and collide.
import type { KubeObject } from '../../src/sandbox/client.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';

const HOST = 'kubernetes.io/hostname';
const WIDGET = 'example.com/widget';
const NODE_LABELS = { zone: ['a', 'b', 'c'], rack: ['1', '2', '3', '10', 'x'], disk: ['ssd', 'hdd', ''] };
const POD_LABELS = { app: ['web', 'db', 'cache'], tier: ['front', 'back'], version: ['1', '2'] };
const TAINTS = { dedicated: ['batch', 'web'], spot: [''] };
const EFFECTS = ['NoSchedule', 'NoExecute', 'PreferNoSchedule'] as const;
const ANY_NAMESPACE = { key: 'kubernetes.io/metadata.name', operator: 'Exists' };

type Choices = Readonly<Record<string, readonly string[]>>;

export const RUNTIME_CLASS: KubeObject = {
  apiVersion: 'node.k8s.io/v1',
  kind: 'RuntimeClass',
  metadata: { name: 'heavy' },
  handler: 'heavy',
  overhead: { podFixed: { cpu: '750m', memory: '0.5Gi' } },
};

export class RandomManifests {
  constructor(
    private state: number,
    private readonly namespaces: readonly string[],
  ) {}

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.next() * items.length)]!;
  }

  node(name: string): NodeOptions {
    return {
      name,
      cpu: this.pick([2, '3500m', 4, 8]),
      memory: this.pick(['4Gi', '6G', '16Gi']),
      resources: { pods: this.pick([1, 3, 110, 110, 110]), ...this.maybe(0.5, () => ({ [WIDGET]: 2 })) },
      labels: this.labels(NODE_LABELS, 0.8),
      taints: Object.entries(this.labels(TAINTS, 0.2)).map(([key, value]) => ({
        key,
        value,
        effect: this.pick(EFFECTS),
      })),
    };
  }

  /** With a node, a pod that is on it whether it fits or not, and is slow to stop. */
  pod(name: string, nodeName?: string): KubeObject {
    const containers = this.some(2, (index) => ({
      ...this.container(`main-${index}`),
      ports: index === 0 ? this.maybe(0.3, () => [this.port()]) : undefined,
      lifecycle: { preStop: { sleep: { seconds: 300 } } },
    }));
    const spec = {
      nodeName,
      containers,
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: 300,
      initContainers: this.maybe(0.4, () =>
        this.some(3, (index) => ({
          ...this.container(`init-${index}`),
          restartPolicy: this.maybe(0.5, () => 'Always'),
        })),
      ),
      runtimeClassName: this.maybe(0.2, () => RUNTIME_CLASS.metadata.name),
      // The taint controller would delete a resident that does not tolerate its node.
      tolerations: nodeName ? [{ operator: 'Exists' }] : this.maybe(0.6, () => this.some(2, () => this.toleration())),
      nodeSelector: this.maybe(0.15, () => this.labels(NODE_LABELS, 0.4)),
      affinity: {
        nodeAffinity: this.required(0.3, () => ({ nodeSelectorTerms: this.some(2, () => this.nodeTerm()) })),
        podAffinity: this.required(0.35, () => this.some(2, () => this.podTerm())),
        podAntiAffinity: this.required(nodeName ? 0.15 : 0.3, () => this.some(2, () => this.podTerm())),
      },
      topologySpreadConstraints: this.maybe(0.35, () =>
        this.pick([['zone'], [HOST], ['rack'], ['zone', HOST]]).map((key) => this.spread(key)),
      ),
    };
    const metadata = { name, namespace: this.pick(this.namespaces), labels: this.labels(POD_LABELS, 0.75) };
    return { apiVersion: 'v1', kind: 'Pod', metadata, spec };
  }

  private container(name: string) {
    const amounts = {
      cpu: this.maybe(0.7, () => this.pick(['0', '250m', '0.5', '1', '1500m'])),
      memory: this.maybe(0.6, () => this.pick(['256Mi', '1Gi', '1.5Gi', '1e9', '2G'])),
    };
    const widgets = this.maybe(0.08, () => ({ [WIDGET]: this.pick([1, 2]) }));
    const resources = this.pick([{ requests: amounts, limits: widgets }, { limits: { ...amounts, ...widgets } }]);
    return { name, image: 'example.com/app:1', resources };
  }

  private port() {
    const hostIP = this.pick([undefined, '0.0.0.0', '192.0.2.1', '192.0.2.2']);
    return { containerPort: 80, hostPort: this.pick([80, 80, 81, 0]), protocol: this.pick([undefined, 'UDP']), hostIP };
  }

  private toleration() {
    const [key, values] = this.pick(Object.entries(TAINTS));
    const effect = this.maybe(0.4, () => this.pick(EFFECTS));
    const byValue = { key, value: this.pick(values), effect };
    return this.pick([byValue, { key, operator: 'Exists', effect }, { operator: 'Exists', effect }]);
  }

  private nodeTerm() {
    const number = { key: 'rack', operator: this.pick(['Gt', 'Lt']), values: [this.pick(['2', '3'])] };
    const field = { key: 'metadata.name', operator: this.pick(['In', 'NotIn']), values: [`node-${this.pick([1, 2])}`] };
    return {
      matchExpressions: this.maybe(0.85, () => this.some(2, () => this.pick([this.requirement(NODE_LABELS), number]))),
      matchFields: this.maybe(0.2, () => [field]),
    };
  }

  private podTerm() {
    const labelSelector = this.selector();
    return {
      labelSelector,
      topologyKey: this.pick([HOST, HOST, 'zone', 'rack', 'disk']),
      namespaces: this.maybe(0.25, () => [this.pick(this.namespaces)]),
      namespaceSelector: this.maybe(0.3, () =>
        this.pick([
          {},
          { matchExpressions: [this.requirement({ team: ['a', 'b'] }), ...this.pick([[], [ANY_NAMESPACE]])] },
        ]),
      ),
      [this.pick(['matchLabelKeys', 'mismatchLabelKeys'])]: labelSelector && this.maybe(0.25, () => ['version']),
    };
  }

  private spread(topologyKey: string) {
    const labelSelector = this.selector();
    const hard = this.next() < 0.85;
    return {
      topologyKey,
      labelSelector,
      maxSkew: this.pick([1, 1, 2]),
      whenUnsatisfiable: hard ? 'DoNotSchedule' : 'ScheduleAnyway',
      minDomains: hard ? this.maybe(0.25, () => this.pick([2, 4, 30])) : undefined,
      nodeAffinityPolicy: this.pick([undefined, 'Honor', 'Ignore']),
      nodeTaintsPolicy: this.pick([undefined, 'Honor', 'Ignore']),
      matchLabelKeys: labelSelector && this.maybe(0.25, () => ['version']),
    };
  }

  /** It leaves out `version`, which the API server does not allow in both a selector and matchLabelKeys. */
  private selector() {
    const { app, tier } = POD_LABELS;
    return this.maybe(0.95, () => ({
      matchLabels: this.labels({ app, tier }, 0.35),
      matchExpressions: this.maybe(0.5, () => this.some(2, () => this.requirement({ app, tier }))),
    }));
  }

  private requirement(choices: Choices) {
    const [key, values] = this.pick(Object.entries(choices));
    const operator = this.pick(['In', 'In', 'NotIn', 'Exists', 'DoesNotExist']);
    return { key, operator, values: operator.endsWith('In') ? this.some(2, () => this.pick(values)) : undefined };
  }

  private labels(choices: Choices, chance: number): Record<string, string> {
    const chosen = Object.entries(choices).filter(() => this.next() < chance);
    return Object.fromEntries(chosen.map(([key, values]) => [key, this.pick(values)]));
  }

  private required(chance: number, make: () => object) {
    return this.maybe(chance, () => ({ requiredDuringSchedulingIgnoredDuringExecution: make() }));
  }

  private maybe<T>(chance: number, make: () => T): T | undefined {
    return this.next() < chance ? make() : undefined;
  }

  /** From one to `most`. */
  private some<T>(most: number, make: (index: number) => T): T[] {
    return Array.from({ length: 1 + Math.floor(this.next() * most) }, (_, index) => make(index));
  }

  /** A linear congruential generator. Only its high bits, which are the good ones, affect a choice. */
  private next(): number {
    this.state = (Math.imul(this.state, 1_664_525) + 1_013_904_223) >>> 0;
    return this.state / 2 ** 32;
  }
}
