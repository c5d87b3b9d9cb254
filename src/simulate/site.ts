// The nodes and namespaces that jobs are replayed on, from a size such as 200x8, a file or a cluster.
import { z } from 'zod';
import { UserError } from '../api/errors.js';
import { PREFIX } from '../api/keys.js';
import type { Manifest, RawNode } from '../api/manifest.js';
import { parseQuantity } from '../api/quantity.js';
import { printable } from '../api/text.js';
import { parseFile } from '../check/documents.js';
import { CLOSES_AT } from '../queue/closing.js';
import { BYTES, CORES, COUNT } from './cells.js';
import type { Site } from './jobs.js';
import { readTable, type Layout, type Row } from './table.js';

export const MOST_NODES = 10_000;
const MOST_GPUS_ON_NODE = 1024;
/** What a node has of a resource that it does not state: more than any job asks for. */
const PLENTY = { cpu: '1000000', memory: '1Pi', pods: '10000' };

type Offer = Readonly<Record<string, string>>;

function checkSize(nodes: number): void {
  if (nodes > MOST_NODES)
    throw new UserError(`--nodes: at most ${MOST_NODES.toLocaleString('en')} nodes are simulated`);
}

function siteOf(offers: readonly Offer[]): Site {
  return { nodes: offers.map((allocatable) => ({ metadata: {}, status: { allocatable } })), namespaces: [] };
}

/** Undefined if the text is no size. */
export function parseSize(text: string): Site | undefined {
  const [, nodes, gpus] = /^(\d+)[x×](\d+)$/i.exec(text)?.map(Number) ?? [];
  if (nodes === undefined || gpus === undefined) return undefined;
  checkSize(nodes);
  if (gpus > MOST_GPUS_ON_NODE) throw new UserError(`--nodes: a node has at most ${MOST_GPUS_ON_NODE} GPUs`);
  return siteOf(Array<Offer>(nodes).fill({ 'nvidia.com/gpu': `${gpus}` }));
}

const NODE_TABLES: readonly (Layout & { amounts(row: Row): (number | undefined)[] })[] = [
  { columns: ['gpus'], amounts: (row) => [row.read('gpus', COUNT), row.read('cpu', CORES), row.read('memory', BYTES)] },
  // Alibaba's trace.
  {
    columns: ['gpu', 'cpu_milli', 'memory_mib'],
    amounts: (row) => [
      row.read('gpu', COUNT),
      (row.read('cpu_milli', COUNT) ?? 0) / 1000,
      (row.read('memory_mib', COUNT) ?? 0) * 2 ** 20,
    ],
  },
];

/** One row for each node. */
export function parseNodeTable(content: string, file: string): Site {
  const offers: Offer[] = [];
  readTable(content, file, NODE_TABLES, (row, table) => {
    if (row.isTotal) return;
    const [gpus = 0, cpu, memory] = table.amounts(row);
    checkSize(
      offers.push({
        'nvidia.com/gpu': `${gpus}`,
        ...(cpu && { cpu: `${cpu}` }),
        ...(memory && { memory: `${memory}` }),
      }),
    );
  });
  return siteOf(offers);
}

const texts = z.record(z.string(), z.string({ error: 'expected text; put the value in quotes' })).optional();
const quantity = z
  .union([z.string(), z.number()])
  .refine((value) => (parseQuantity(value) ?? -1) >= 0, 'expected a quantity');
const amounts = z.record(z.string(), quantity.transform(String)).optional();
const taint = z.object({ key: z.string(), value: z.string().optional(), effect: z.string() });
const OBJECT = z.object({
  metadata: z.object({ name: z.string(), labels: texts, annotations: texts }),
  spec: z.object({ taints: z.array(taint).optional() }).optional(),
  status: z.object({ allocatable: amounts, capacity: amounts }).optional(),
});

/** Nodes and Namespaces, as `kubectl get nodes,namespaces -o yaml` prints them. */
export function parseSiteManifests(content: string, file: string): Site {
  const { entries, mistakes } = parseFile(file, content);
  const fail = (line: number | undefined, cause: string): never => {
    throw new UserError(printable(`${file}, line ${line ?? 1}: ${cause}`));
  };
  if (mistakes[0]) fail(mistakes[0].line, mistakes[0].message);
  const site = { nodes: [] as RawNode[], namespaces: [] as Manifest[] };
  for (const entry of entries) {
    const { kind } = entry.object;
    if (kind !== 'Node' && kind !== 'Namespace')
      fail(entry.lineOf([]), `expected a Node or a Namespace, found a ${kind}`);
    const { data, error } = OBJECT.safeParse(entry.object);
    const path = error?.issues[0]?.path.map(String) ?? [];
    const object = data ?? fail(entry.lineOf(path), `${path.join('.')}: ${error.issues[0]?.message ?? ''}`);
    site[kind === 'Node' ? 'nodes' : 'namespaces'].push(object);
  }
  return site;
}

/** The parts as one site. Of two objects with one name, the later counts. */
export function joinSites(parts: readonly Site[]): Site {
  const lastOfEachName = <T extends Manifest>(objects: readonly T[]): T[] => [
    ...new Map(objects.map((object) => [object.metadata.name, object])).values(),
  ];
  const nodes = lastOfEachName(parts.flatMap((part) => part.nodes).map(inService));
  checkSize(nodes.length);
  return { nodes, namespaces: lastOfEachName(parts.flatMap((part) => part.namespaces)) };
}

/** A cordon, fault or closing of today says nothing about the period that is replayed, so every node is up throughout. */
function inService({ metadata, spec, status }: RawNode, index: number): RawNode {
  const { name = `simulated-${`${index}`.padStart(5, '0')}` } = metadata;
  const annotations = Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(([key]) => key !== PREFIX + CLOSES_AT),
  );
  const labels = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', ...metadata.labels };
  return {
    metadata: { name, uid: name, labels, annotations },
    spec: { taints: spec?.taints?.filter(({ key }) => !key.startsWith('node.kubernetes.io/')) },
    status: {
      allocatable: { ...PLENTY, ...(status?.allocatable ?? status?.capacity) },
      conditions: [{ type: 'Ready', status: 'True' }],
    },
  };
}
