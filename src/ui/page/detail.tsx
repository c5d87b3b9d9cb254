// The panel for one pod, one node, or the pods that belong together.
import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { printable } from '../../api/text.js';
import type { Cause, ExplainReply, NodeReply, Picture, PodSummary, QueueEntry } from '../protocol.js';
import { hasPod } from './filter.js';
import { HealthContext, Problem, useHealth } from './health.js';
import { Age, Estimate, Fix, Namespace, NO_SUBJECT, NodeLink, PodLink, State, Words } from './parts.js';
import { usePoll, type Polled } from './poll.js';
import { go, param } from './route.js';
import { Section } from './section.js';

/** Each explanation costs the API server a few reads. */
const PAUSE_MS = 3000;
const PAGE_SIZE = 50;

/** A modal dialog, for which the browser keeps the focus inside, closes on Escape, and gives the focus back. */
export function Detail({ picture }: { picture: Picture }): VNode {
  const [pod, uid, node] = [param('pod'), param('uid'), param('node')];
  const [kind = '', namespace = '', name = ''] = param('of').split('/');
  const subject = pod || node || (name && `${namespace}/${name}`);
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    if (subject) dialog.current?.showModal();
    else dialog.current?.close();
    dialog.current?.querySelector('button')?.focus();
  }, [subject]);
  const close = (): void => {
    if (Object.keys(NO_SUBJECT).some(param)) go(NO_SUBJECT);
  };
  // A selection that is dragged out of the panel also ends in a click on the backdrop.
  const pressedOutside = useRef(false);
  return (
    <dialog
      ref={dialog}
      aria-labelledby="subject"
      onCancel={close}
      onPointerDown={({ clientX, currentTarget }) => {
        pressedOutside.current = clientX < currentTarget.getBoundingClientRect().left;
      }}
      onClick={({ target, currentTarget }) => {
        if (target === currentTarget && pressedOutside.current) close();
      }}
    >
      {subject && (
        <div>
          <header>
            <h2 id="subject">
              <small>{pod ? 'Pod' : node ? 'Node' : kind === 'owner' ? 'Pods of' : `Pods of the ${kind}`}</small>{' '}
              {printable(subject)}
            </h2>
            <button onClick={close}>Close</button>
          </header>
          <Problem />
          {pod ? (
            <PodDetail key={pod + uid} path={pod} uid={uid} queue={picture.status.queue} />
          ) : node ? (
            <NodeDetail key={node} name={node} />
          ) : (
            <Members pods={membersOf(kind, namespace, name, picture)} />
          )}
        </div>
      )}
    </dialog>
  );
}

/** If the whole page is out of date, its banner has the cause of the panel's error too. */
function Answer<T>({ polled, children }: { polled: Polled<T>; children: (value: T) => ComponentChildren }): VNode {
  const { value, error } = polled;
  const health = useHealth();
  return (
    <HealthContext.Provider value={error === undefined ? health : { ...health, problem: error, stale: true }}>
      {error !== undefined && !health.stale && (
        <p class="banner bad" role="alert">
          {value && <b>Out of date. </b>}
          <Words text={error} />
        </p>
      )}
      {value ? children(value) : error === undefined && <p class="empty">Loading…</p>}
    </HealthContext.Provider>
  );
}

function Causes({ causes }: { causes: readonly Cause[] }): VNode {
  return (
    <ul class="causes">
      {causes.map(({ code, message, fix }) => (
        <li>
          <small>{code}</small>
          <Words text={message} />
          <Fix fix={fix} />
        </li>
      ))}
    </ul>
  );
}

function PodDetail({ path, uid, queue }: { path: string; uid: string; queue: readonly QueueEntry[] }): VNode {
  const [namespace = '', name = ''] = path.split('/');
  const polled = usePoll<ExplainReply>('explain', { namespace, name, uid }, PAUSE_MS);
  const isCurrent = !useHealth().stale && polled.error === undefined;
  const entry = polled.value?.state === 'gone' ? undefined : queue.find((each) => hasPod(each, { namespace, name }));
  const others = entry ? [entry.name, ...entry.with].filter((other) => other !== name) : [];
  return (
    <Answer polled={polled}>
      {({ state, node, position, estimatedStart, noEstimate, causes, events, notes }) => (
        <>
          <p>
            <State state={state} /> {node !== null && ['on ', <NodeLink name={node} />]}
          </p>
          {isCurrent && state === 'placed' && causes.length === 0 && <p>Berth sees nothing wrong with it.</p>}
          {position !== null && (
            <div>
              Estimated start:{' '}
              <b>
                <Estimate time={estimatedStart} now={polled.asOf} />
              </b>
              {noEstimate && [
                <p>
                  <Words text={noEstimate.message} />
                </p>,
                <Fix {...noEstimate} />,
              ]}
            </div>
          )}
          <Causes causes={causes} />
          {others.length > 0 && <h3>Starts together with</h3>}
          <ul class="others">
            {others.map((other) => (
              <li key={other}>
                <PodLink namespace={namespace} name={other} />
              </li>
            ))}
          </ul>
          {events.length > 0 && <h3>Berth's Events</h3>}
          <ul class="rows">
            {events.map(({ time, reason, message }) => (
              <li>
                <span>
                  <b>{printable(reason)}</b> <Words text={message} />
                </span>
                {time !== null && <Age time={time} now={polled.asOf} />}
              </li>
            ))}
          </ul>
          {notes.map((note) => (
            <p class="banner">{printable(note)}</p>
          ))}
          <h3>In a terminal</h3>
          <code>{`berth explain ${name} -n ${namespace}`}</code>
        </>
      )}
    </Answer>
  );
}

function NodeDetail({ name }: { name: string }): VNode {
  return (
    <Answer polled={usePoll<NodeReply>('node', { name }, PAUSE_MS)}>
      {({ causes, pods }) => (
        <>
          <Causes causes={causes} />
          {pods.length === 0 && <p class="empty">No pod that you may see is on this node.</p>}
          <ul class="rows">
            {pods.map((pod) => (
              <li key={`${pod.namespace}/${pod.name}`}>
                <span>
                  <Namespace name={pod.namespace} /> <PodLink {...pod} />
                </span>
                <State state={pod.phase} />
              </li>
            ))}
          </ul>
        </>
      )}
    </Answer>
  );
}

function membersOf(kind: string, namespace: string, name: string, { pods, status }: Picture): PodSummary[] {
  const own = pods.filter((pod) => pod.namespace === namespace);
  if (kind === 'owner') return own.filter(({ owner }) => owner === name);
  const sets = kind === 'gang' ? status.gangs : status.groups;
  const names = new Set(sets.flatMap((set) => (set.namespace === namespace && set.name === name ? set.pods : [])));
  return own.filter((pod) => names.has(pod.name));
}

function Members({ pods }: { pods: readonly PodSummary[] }): VNode {
  return (
    <Section
      id="members"
      title="Members"
      rows={pods}
      total={pods.length}
      pageSize={PAGE_SIZE}
      empty="It has no pod now."
    >
      {(page) => (
        <ul class="rows">
          {page.map(({ namespace, name, node, state }) => (
            <li key={name}>
              <span>
                <PodLink namespace={namespace} name={name} /> {node !== null && ['on ', <NodeLink name={node} />]}
              </span>
              <State state={state} />
            </li>
          ))}
        </ul>
      )}
    </Section>
  );
}
