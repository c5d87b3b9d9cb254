// The panel for one pod or node.
import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { printable } from '../../api/text.js';
import type { ExplainReply, NodeReply, QueueEntry } from '../protocol.js';
import { hasPod } from './filter.js';
import { Age, Namespace, NodeLink, PodLink, roughly, State, Words } from './parts.js';
import { usePoll, type Polled } from './poll.js';
import { go, param } from './route.js';

/** Each explanation costs the API server a few reads. */
const PAUSE_MS = 3000;

/** A modal dialog, for which the browser keeps the focus inside, closes on Escape, and gives the focus back. */
export function Detail({ queue }: { queue: readonly QueueEntry[] }): VNode {
  const [pod, node] = [param('pod'), param('node')];
  const subject = pod || node;
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    if (subject) dialog.current?.showModal();
    else dialog.current?.close();
    dialog.current?.querySelector('button')?.focus();
  }, [subject]);
  const close = (): void => {
    if (param('pod') || param('node')) go({ pod: '', node: '' });
  };
  return (
    <dialog
      ref={dialog}
      aria-labelledby="subject"
      onCancel={close}
      onClick={({ target, currentTarget }) => {
        if (target === currentTarget) close();
      }}
    >
      {subject && (
        <div>
          <header>
            <h2 id="subject">
              <small>{pod ? 'Pod' : 'Node'}</small> {printable(subject)}
            </h2>
            <button onClick={close}>Close</button>
          </header>
          {pod ? <PodDetail key={pod} path={pod} queue={queue} /> : <NodeDetail key={node} name={node} />}
        </div>
      )}
    </dialog>
  );
}

function answer<T>({ value, error }: Polled<T>, draw: (value: T) => ComponentChildren): VNode {
  return (
    <>
      {error !== undefined && (
        <p class="banner bad" role="alert">
          {value && <b>Out of date. </b>}
          <Words text={error} />
        </p>
      )}
      {value ? draw(value) : error === undefined && <p class="empty">Loading…</p>}
    </>
  );
}

function PodDetail({ path, queue }: { path: string; queue: readonly QueueEntry[] }): VNode {
  const [namespace = '', name = ''] = path.split('/');
  const polled = usePoll<ExplainReply>('explain', { namespace, name }, PAUSE_MS);
  const entry = queue.find((each) => hasPod(each, { namespace, name }));
  const others = entry ? [entry.name, ...entry.with].filter((other) => other !== name) : [];
  return answer(polled, ({ state, node, position, estimatedStart, causes, events, notes }) => (
    <>
      <p>
        <State state={state} /> {node !== null && ['on ', <NodeLink name={node} />]}
      </p>
      {state === 'placed' && causes.length === 0 && <p>Berth sees nothing wrong with it.</p>}
      {position !== null && (
        <p>
          Estimated start: <b>{estimatedStart ? roughly(Date.parse(estimatedStart) - polled.asOf) : 'unknown'}</b>
        </p>
      )}
      <ul class="causes">
        {causes.map(({ code, message, fix }) => (
          <li>
            <small>{code}</small>
            <Words text={message} />
            {fix !== null && (
              <p>
                <b>Fix:</b> <Words text={fix} />
              </p>
            )}
          </li>
        ))}
      </ul>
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
  ));
}

function NodeDetail({ name }: { name: string }): VNode {
  return answer(usePoll<NodeReply>('node', { name }, PAUSE_MS), ({ pods }) => (
    <>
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
  ));
}
