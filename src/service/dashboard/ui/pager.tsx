import type { ComponentChildren, VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { linkWith, route } from '../data/route.ts';
import { useSignal } from '../data/signal.ts';
import { count } from '../text/format.ts';

/** Pages through a list that the service gives by cursor. A cursor only leads on, so the way back is remembered. */
export function CursorPager({ next }: { next: string | undefined }): VNode | null {
  const { after } = useSignal(route).query;
  const earlier = useRef(new Map<string, string | undefined>()).current;
  if (after === undefined) earlier.clear();
  if (next !== undefined) earlier.set(next, after);
  if (after === undefined && next === undefined) return null;
  return (
    <nav class="row pager" aria-label="Pages">
      <Turn to={after !== undefined && linkWith({ after: undefined })}>First</Turn>
      <Turn to={after !== undefined && earlier.has(after) && linkWith({ after: earlier.get(after) })}>Previous</Turn>
      <Turn to={next !== undefined && linkWith({ after: next })}>Next</Turn>
    </nav>
  );
}

/** Pages through a list that is all here. `name` is where the address keeps the page's number. */
export function Paged<T>(props: {
  items: readonly T[];
  size: number;
  name?: string;
  children: (items: T[]) => ComponentChildren;
}): VNode {
  const { items, size, name = 'page' } = props;
  const last = Math.max(1, Math.ceil(items.length / size));
  const page = Math.min(last, Math.max(1, Math.floor(Number(useSignal(route).query[name])) || 1));
  const from = (page - 1) * size;
  return (
    <>
      {props.children(items.slice(from, from + size))}
      {last > 1 && (
        <nav class="row pager" aria-label="Pages">
          <span class="muted">
            {count(from + 1)}–{count(Math.min(items.length, from + size))} of {count(items.length)}
          </span>
          <Turn to={page > 1 && linkWith({ [name]: page - 1 })}>Previous</Turn>
          <Turn to={page < last && linkWith({ [name]: page + 1 })}>Next</Turn>
        </nav>
      )}
    </>
  );
}

/** A link that looks like a button, and is disabled where it leads nowhere. */
export function Turn({ to, children }: { to: string | false; children: string }): VNode {
  return to ? (
    <a class="button" href={to}>
      {children}
    </a>
  ) : (
    <button disabled>{children}</button>
  );
}
