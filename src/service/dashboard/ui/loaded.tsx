import type { ComponentChildren, VNode } from 'preact';
import { refresh } from '../data/connection.ts';
import { Refusal } from '../data/request.ts';
import type { Live } from '../data/use-live.ts';

/** Shows a reply, or why there is none. */
export function Loaded<T>(props: { live: Live<T>; children: (data: T) => ComponentChildren }): VNode {
  const { data, error } = props.live;
  if (data !== undefined) {
    return (
      <>
        {error instanceof Refusal && (
          <p class="padded toned" data-tone="warn" role="alert">
            This is out of date: {error.message}
          </p>
        )}
        {props.children(data)}
      </>
    );
  }
  if (!error) {
    return (
      <div class="empty loading muted" aria-busy="true">
        Loading…
      </div>
    );
  }
  const isMissing = error instanceof Refusal && error.status === 404;
  return (
    <div class="empty" role="alert">
      <strong>{isMissing ? 'Not found' : 'This could not be loaded'}</strong>
      <p class="muted">{error.message}</p>
      {isMissing ? <a href="#/">Go to the overview</a> : <button onClick={refresh}>Try again</button>}
    </div>
  );
}
