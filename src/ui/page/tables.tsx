// The lists below the queue.
import type { ComponentChildren, VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { compareNames, count } from '../../api/text.js';
import type { Pair, Picture, PodRef } from '../protocol.js';
import { matching } from './filter.js';
import { Age, Estimate, MembersLink, Namespace, NodeLink, PodLink, State, Words } from './parts.js';
import { param } from './route.js';
import { Section } from './section.js';
import { workloadsOf } from './workloads.js';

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

function member({ namespace, failure }: Pair, name: string | null, node: string | null): ComponentChildren {
  if (name === null) return 'none yet';
  return (
    <>
      <PodLink namespace={namespace} name={name} uid={failure?.name === name ? failure.uid : ''} />
      {node !== null && <p>on {nodeList([node])}</p>}
    </>
  );
}

function nodeList(nodes: readonly string[]): ComponentChildren {
  const links = nodes
    .toSorted(compareNames)
    .slice(0, MOST_NODES)
    .map((name, index) => [index > 0 && ', ', <NodeLink name={name} />]);
  return [links, nodes.length > MOST_NODES && ` and ${nodes.length - MOST_NODES} more`];
}

const state = (row: { readonly state: string }): VNode => <State state={row.state} />;
const words = (row: { readonly message: string | null }): VNode => <Words text={row.message} />;
const byName = (row: { readonly name: string }): string => row.name;
const pod = (row: PodRef): VNode => <PodLink {...row} />;

export function Tables({
  picture: { status, pods, waiting, evictions },
  now,
}: {
  picture: Picture;
  now: number;
}): VNode {
  const workloads = useMemo(() => workloadsOf(status.holders), [status]);
  return (
    <div class="tables">
      <Table
        id="jobs"
        title="GPU jobs"
        rows={workloads}
        empty="No job holds a GPU."
        nameOf={({ workload }) => workload}
        columns={{
          Workload: ({ namespace, name, workload, pods: { length }, nodes }) => [
            <PodLink namespace={namespace} name={name}>
              {workload}
            </PodLink>,
            <p>
              {length > 1 && `${count(length, 'pod')} `}on {nodeList(nodes)}
            </p>,
          ],
          GPUs: ({ gpus }) => gpus,
          Age: ({ since }) => (since === null ? 'starting' : <Age time={since} now={now} />),
          Ends: ({ expectedEnd }) => <Estimate time={expectedEnd} now={now} />,
        }}
      />
      <Table
        id="pods"
        title="All of Berth's pods"
        rows={pods}
        empty="No pod names Berth as its scheduler."
        nameOf={byName}
        columns={{ Pod: pod, Node: ({ node }) => nodeList(node === null ? [] : [node]), State: state }}
      />
      <Table
        id="pairs"
        title="Pairs"
        rows={status.pairs}
        empty="No client has a server, or waits for one."
        nameOf={({ client, server, failure }) => [client ?? server, failure?.uid].join()}
        columns={{
          Client: (pair) => member(pair, pair.client, pair.clientNode),
          Server: (pair) => member(pair, pair.server, pair.serverNode),
          State: (pair) => [state(pair), pair.failure && <p>{words(pair.failure)}</p>],
        }}
      />
      <Table
        id="groups"
        title="Groups"
        rows={status.groups}
        empty="No pods are co-located."
        nameOf={byName}
        columns={{
          Group: (group) => <MembersLink {...group} kind="group" />,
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
          Gang: (gang) => <MembersLink {...gang} kind="gang" />,
          Placed: ({ placed, size, members }) => [
            `${placed} of ${size}`,
            members < size && <p>has {count(members, 'pod')}</p>,
          ],
          Nodes: ({ nodes }) => nodeList(nodes),
          State: (gang) => [state(gang), gang.note !== null && <p>{words({ message: gang.note })}</p>],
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
          Due: ({ due }) => <Estimate time={due} now={now} />,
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
            kind === 'run-once' ? (
              <MembersLink kind="owner" namespace={namespace} name={owner} />
            ) : (
              pod({ namespace, name: owner })
            ),
            <p>{kind}</p>,
          ],
          Job: (task) => [
            <MembersLink kind="owner" namespace={task.namespace} name={task.job} />,
            <p>{words(task)}</p>,
          ],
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
        nameOf={({ uid }) => uid}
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
