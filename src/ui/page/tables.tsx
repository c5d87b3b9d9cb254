// The lists below the queue.
import type { ComponentChildren, VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { count } from '../../api/text.js';
import type { Picture } from '../protocol.js';
import { matching } from './filter.js';
import { Age, Namespace, NodeLink, PodLink, roughly, State, Words } from './parts.js';
import { param } from './route.js';
import { Section } from './section.js';

const PAGE_SIZE = 10;
const MOST_NODES = 3;

interface TableProps<Row> {
  readonly id: string;
  readonly title: string;
  readonly rows: readonly Row[];
  readonly empty: string;
  /** Tells a row from the others of its namespace, so that the keyboard's focus follows it when the list changes. */
  readonly nameOf: (row: Row) => string;
  readonly columns: Readonly<Record<string, (row: Row) => ComponentChildren>>;
}

function Table<Row extends { readonly namespace: string }>({ rows, nameOf, columns, ...rest }: TableProps<Row>): VNode {
  const found = useMemo(() => matching(rows), [rows, param('q'), param('namespace')]);
  const cells = Object.entries({ Namespace: (row: Row) => <Namespace name={row.namespace} />, ...columns });
  return (
    <Section {...rest} rows={found} total={rows.length} pageSize={PAGE_SIZE}>
      {(page) => (
        <table>
          <thead>
            <tr>
              {cells.map(([header]) => (
                <th>{header}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {page.map((row) => (
              <tr key={`${row.namespace}/${nameOf(row)}`}>
                {cells.map(([header, cell]) => (
                  <td data-label={header}>
                    <div>{cell(row)}</div>
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </Section>
  );
}

function member(namespace: string, name: string | null, node: string | null): ComponentChildren {
  if (name === null) return 'none yet';
  return (
    <>
      <PodLink namespace={namespace} name={name} />
      {node !== null && <p>on {nodeList([node])}</p>}
    </>
  );
}

function nodeList(nodes: readonly string[]): ComponentChildren {
  const links = nodes.slice(0, MOST_NODES).map((name, index) => [index > 0 && ', ', <NodeLink name={name} />]);
  return [links, nodes.length > MOST_NODES && ` and ${nodes.length - MOST_NODES} more`];
}

const state = (row: { readonly state: string }): VNode => <State state={row.state} />;
const words = (row: { readonly message: string | null }): VNode => <Words text={row.message} />;
const byName = (row: { readonly name: string }): string => row.name;
const pod = (row: { readonly namespace: string; readonly name: string }): VNode => <PodLink {...row} />;

export function Tables({ picture: { status, waiting, evictions }, now }: { picture: Picture; now: number }): VNode {
  return (
    <div class="tables">
      <Table
        id="pairs"
        title="Pairs"
        rows={status.pairs}
        empty="No client has a server, or waits for one."
        nameOf={({ client, server }) => client ?? server ?? ''}
        columns={{
          Client: (pair) => member(pair.namespace, pair.client, pair.clientNode),
          Server: (pair) => member(pair.namespace, pair.server, pair.serverNode),
          State: state,
        }}
      />
      <Table
        id="groups"
        title="Groups"
        rows={status.groups}
        empty="No pods are co-located."
        nameOf={byName}
        columns={{
          Group: byName,
          Placed: ({ placed, members }) => `${placed} of ${members}`,
          Nodes: ({ nodes }) => nodeList(nodes),
          State: state,
        }}
      />
      <Table
        id="gangs"
        title="Gangs"
        rows={status.gangs}
        empty="No pods start as a gang."
        nameOf={byName}
        columns={{
          Gang: byName,
          Placed: ({ placed, size, members }) => [
            `${placed} of ${size}`,
            members < size && <p>has {count(members, 'pod')}</p>,
          ],
          Nodes: ({ nodes }) => nodeList(nodes),
          State: state,
        }}
      />
      <Table
        id="reservations"
        title="Reservations"
        rows={status.reservations}
        empty="No slots are kept for a job."
        nameOf={byName}
        columns={{
          For: pod,
          Kept: ({ keptSlots, slots }) => `${keptSlots} of ${count(slots, 'slot')}`,
          Nodes: ({ nodes }) => nodeList(nodes),
          Due: ({ due }) => (due === null ? 'unknown' : roughly(Date.parse(due) - now)),
        }}
      />
      <Table
        id="tasks"
        title="Tasks"
        rows={status.tasks}
        empty="No workload has a task."
        nameOf={({ job }) => job}
        columns={{
          For: ({ kind, namespace, owner }) => [
            kind === 'run-once' ? owner : pod({ namespace, name: owner }),
            <p>{kind}</p>,
          ],
          Job: (task) => [task.job, <p>{words(task)}</p>],
          State: state,
        }}
      />
      <Table
        id="waiting"
        title="Other waiting pods"
        rows={waiting}
        empty="No other pod of Berth's waits for a node."
        nameOf={byName}
        columns={{
          Pod: pod,
          Waited: ({ since }) => <Age time={since} now={now} />,
          Message: ({ message }) => words({ message: message ?? 'none yet' }),
        }}
      />
      <Table
        id="moves"
        title="Making room"
        rows={status.moves}
        empty="No pods are being moved to make room."
        nameOf={byName}
        columns={{
          For: pod,
          On: ({ node }) => nodeList([node]),
          Moved: ({ done, moves }) => (done === null ? count(moves, 'pod') : `${done} of ${count(moves, 'pod')}`),
          To: ({ to }) => nodeList(to),
        }}
      />
      <Table
        id="violations"
        title="In the wrong place"
        rows={status.violations}
        empty="No violation is seen."
        nameOf={(violation) => violation.pod}
        columns={{ Pod: ({ namespace, pod: name }) => pod({ namespace, name }), Why: words }}
      />
      <Table
        id="evictions"
        title="Recent evictions"
        rows={evictions ?? []}
        empty={evictions ? 'No Event tells of an eviction.' : 'You may not list events.'}
        nameOf={({ name, time }) => `${name} ${time}`}
        columns={{
          Pod: (eviction) => [
            pod(eviction),
            <p>
              by <Words text={eviction.by} />
            </p>,
          ],
          Ago: ({ time }) => <Age time={time} now={now} />,
          Why: words,
        }}
      />
    </div>
  );
}
