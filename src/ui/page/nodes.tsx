// The map of the nodes: a square for each in a large cluster, and a card for each on the current page.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { count, printable } from '../../api/text.js';
import type { ClosingNode, GpuNode, Named, NodeSummary, Picture } from '../protocol.js';
import { inNamespace, searched, soughtFirst } from './filter.js';
import { useHealth } from './health.js';
import { listed, NodeLink, percent, PodLink, roughly, State, tint } from './parts.js';
import { filterBy, go, param } from './route.js';
import { Section } from './section.js';

const PAGE_SIZE = 12;
/** A card names this many holders. The node's own panel has them all. */
const MOST_HOLDERS = 4;
/** On a narrow or touch screen, each square gets this much of the window's width, which a finger can hit. */
const TAP_PIXELS = 35;

/** A caller who may not list nodes knows only the names of those that its GPU jobs are on. */
interface Tile extends Partial<NodeSummary> {
  readonly name: string;
  readonly gpu: GpuNode | undefined;
  /** The pod for whose entry a slot here is kept, or will be once it is free. */
  readonly keptFor: Named | undefined;
  readonly closing: ClosingNode | undefined;
}

const SHADES = {
  free: 'Free slot',
  kept: 'Reserved',
  full: 'No free slot',
  plain: 'No GPU',
  down: 'Cordoned or unhealthy',
  unknown: '',
};
type Shade = keyof typeof SHADES;

const KINDS: Readonly<Record<string, readonly [label: string, test: (tile: Tile) => boolean]>> = {
  gpu: ['GPU nodes', ({ gpu }) => gpu !== undefined],
  free: ['With a free slot', ({ gpu }) => !!gpu?.freeSlots],
  kept: [SHADES.kept, (tile) => shadeOf(tile) === 'kept'],
  down: [SHADES.down, (tile) => shadeOf(tile) === 'down'],
  closing: ['Closing for maintenance', ({ closing }) => closing !== undefined],
  linux: ['Linux', ({ os }) => os === 'linux'],
  windows: ['Windows', ({ os }) => os === 'windows'],
};

function shadeOf({ state = 'ready', gpu, keptFor }: Tile): Shade {
  if (state !== 'ready') return 'down';
  if (keptFor) return 'kept';
  if (!gpu) return 'plain';
  return gpu.freeSlots === null ? 'unknown' : gpu.freeSlots > 0 ? 'free' : 'full';
}

function tilesOf({ nodes, status }: Picture): Tile[] {
  const gpus = new Map(status.gpuNodes.map((node) => [node.name, node]));
  const kept = new Map(status.reservations.flatMap((each) => each.nodes.map((node) => [node, each] as const)));
  const closings = new Map(status.closingNodes.map((node) => [node.name, node]));
  const tiles = (nodes ?? status.gpuNodes.map(({ name }) => ({ name }))).map((node) => ({
    ...node,
    gpu: gpus.get(node.name),
    keptFor: kept.get(node.name),
    closing: closings.get(node.name),
  }));
  return [...tiles.filter(({ gpu }) => gpu), ...tiles.filter(({ gpu }) => !gpu)];
}

function podsOf({ gpu, keptFor }: Tile): Named[] {
  return [...(gpu?.holders ?? []), ...(keptFor ? [keptFor] : [])];
}

function textOf(tile: Tile): string {
  const pods = podsOf(tile).map(({ namespace, name }) => `${namespace}/${name}`);
  return [tile.name, tile.os, tile.state, ...pods].join(' ');
}

export function Nodes({ picture, now }: { picture: Picture; now: number }): VNode {
  const all = useMemo(() => tilesOf(picture), [picture]);
  const [kind, search, namespace] = [param('nodes'), param('q'), param('namespace')];
  const tiles = useMemo(() => {
    const ofKind = all.filter(KINDS[kind]?.[1] ?? (() => true));
    return searched(namespace === '' ? ofKind : ofKind.filter((tile) => podsOf(tile).some(inNamespace)), textOf);
  }, [all, kind, search, namespace]);
  const choice = (
    <select
      aria-label="Kind of node"
      value={kind}
      onChange={({ currentTarget }) => {
        filterBy({ nodes: currentTarget.value });
      }}
    >
      <option value="">All nodes</option>
      {Object.entries(KINDS).map(([value, [label]]) => (
        <option value={value}>{label}</option>
      ))}
    </select>
  );
  return (
    <Section
      id="nodes"
      title="Nodes"
      rows={tiles}
      total={all.length}
      pageSize={PAGE_SIZE}
      empty={picture.nodes ? 'The cluster has no nodes.' : 'You may not list nodes.'}
      tools={picture.nodes && choice}
      lead={tiles.length > PAGE_SIZE && <Overview tiles={tiles} />}
    >
      {(page) => (
        <ul class="cards">
          {page.map((tile) => (
            <Card key={tile.name} {...tile} now={now} />
          ))}
        </ul>
      )}
    </Section>
  );
}

/** One path for each shade, so 5,000 nodes are five elements. The keyboard reaches the same nodes by their cards. */
function Overview({ tiles }: { tiles: readonly Tile[] }): VNode {
  const isTapped = matchMedia('(width < 45em), (pointer: coarse)').matches;
  const columns = isTapped ? Math.floor(innerWidth / TAP_PIXELS) : Math.max(60, Math.ceil(Math.sqrt(tiles.length * 8)));
  const paths = useMemo(() => {
    const byShade = new Map<Shade, string>();
    tiles.forEach((tile, index) => {
      const shade = shadeOf(tile);
      const square = `M${index % columns} ${Math.floor(index / columns)}h.8v.8h-.8z`;
      byShade.set(shade, (byShade.get(shade) ?? '') + square);
    });
    return [...byShade];
  }, [tiles, columns]);
  const nameAt = ({ currentTarget, clientX, clientY }: MouseEvent): string => {
    const { left, top, width } = ((currentTarget as Element).firstChild as Element).getBoundingClientRect();
    // The scroll bar is no square.
    if (clientX >= left + width) return '';
    const cell = (offset: number): number => Math.floor((offset * columns) / width);
    return tiles[cell(clientY - top) * columns + cell(clientX - left)]?.name ?? '';
  };
  return (
    <figure class="overview">
      <div
        tabIndex={isTapped ? 0 : undefined}
        onMouseMove={(event) => (event.currentTarget.title = nameAt(event))}
        onClick={(event) => {
          if (nameAt(event)) go({ node: nameAt(event) });
        }}
      >
        <svg
          viewBox={`0 0 ${columns} ${Math.ceil(tiles.length / columns)}`}
          role="img"
          aria-label="A square for each node"
        >
          {paths.map(([shade, path]) => (
            <path key={shade} class={shade} d={path} />
          ))}
        </svg>
      </div>
      <figcaption class="legend">
        {paths.map(([shade]) => (
          <span class={shade}>{SHADES[shade] || 'Slots not known'}</span>
        ))}
      </figcaption>
    </figure>
  );
}

function Card({
  name,
  os,
  state = 'ready',
  pods = null,
  cpu = null,
  gpu,
  keptFor,
  closing,
  now,
}: Tile & { now: number }): VNode {
  const facts = [os && printable(os), gpu?.gpus && count(gpu.gpus, 'GPU'), pods !== null && count(pods, 'pod')];
  return (
    <li class={`card ${state === 'ready' ? '' : 'down'}`}>
      <h3>
        <NodeLink name={name} />
        {state !== 'ready' && <State state={state} />}
      </h3>
      <p>{listed(facts)}</p>
      {gpu && <Slots {...gpu} />}
      {keptFor && (
        <p class="kept" title={`${keptFor.namespace}/${keptFor.name}`}>
          reserved for <PodLink {...keptFor} />
        </p>
      )}
      {closing && <Closing {...closing} now={now} />}
      {cpu !== null && (
        <p class="cpu" title="The share of its CPU that pods request">
          CPU
          <span class="meter">
            <span style={{ width: percent(cpu, 100) }} />
          </span>
          {cpu}%
        </p>
      )}
    </li>
  );
}

function Closing({ closesAt, overrunning, now }: ClosingNode & { now: number }): VNode {
  const left = Date.parse(closesAt) - now;
  const late = !!overrunning?.length && `${count(overrunning.length, 'job')} ${left > 0 ? 'may overrun' : 'left'}`;
  return (
    <p title={new Date(closesAt).toLocaleString()}>
      {listed([left > 0 ? `closes ${roughly(left)}` : 'closed for maintenance', late])}
    </p>
  );
}

function Slots({ holders, slots, freeSlots, gpus, idleGpus }: GpuNode): VNode {
  const closed = slots === null || freeSlots === null ? 0 : slots - freeSlots - holders.length;
  const isLive = useHealth().problem === undefined;
  const lackGpus = !!gpus && idleGpus === freeSlots;
  // With a slot for each GPU, those that a job of several GPUs leaves over are no news.
  const isNews = !lackGpus || slots !== gpus;
  return (
    <ul class="slots" aria-label="GPU slots">
      {soughtFirst(holders)
        .slice(0, MOST_HOLDERS)
        .map(({ namespace, name }) => (
          <li key={`${namespace}/${name}`} class="taken" style={tint(namespace)} title={`${namespace}/${name}`}>
            <span>{namespace}</span>/
            <PodLink namespace={namespace} name={name} />
          </li>
        ))}
      {holders.length > MOST_HOLDERS && <li>{count(holders.length - MOST_HOLDERS, 'more holder')}</li>}
      {!!freeSlots && <li class={isLive ? 'open' : ''}>{count(freeSlots, isLive ? 'free slot' : 'empty slot')}</li>}
      {closed > 0 && isNews && (
        <li>{lackGpus ? `${count(closed, 'slot')} without a GPU` : count(closed, 'closed slot')}</li>
      )}
      {slots === 0 && <li>no slots</li>}
    </ul>
  );
}
