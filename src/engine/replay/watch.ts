import { withPrefix } from '../../core/keyspace.ts';
import type { State } from '../../core/store.ts';
import { letterKeys } from '../dead-letter.ts';

const LOOK_EVERY = 500;

export interface Watcher {
  /** A flow that has never made a dead letter can get no request. */
  hasLetters(): boolean;
  notify(): void;
}

const watches = new WeakMap<State, { watchers: Set<Watcher>; timer: NodeJS.Timeout }>();

/** Tells the watcher now and then while the store has requests. All lanes on one store share one look. */
export function watchRequests(state: State, watcher: Watcher): () => void {
  if (!watches.has(state)) watches.set(state, start(state));
  const { watchers, timer } = watches.get(state)!;
  watchers.add(watcher);
  return () => {
    if (!watchers.delete(watcher) || watchers.size > 0) return;
    clearInterval(timer);
    watches.delete(state);
  };
}

function start(state: State): { watchers: Set<Watcher>; timer: NodeJS.Timeout } {
  const watchers = new Set<Watcher>();
  let isLooking = false;
  async function look(): Promise<void> {
    const interested = [...watchers].filter((watcher) => watcher.hasLetters());
    if (isLooking || interested.length === 0) return;
    isLooking = true;
    // A store that is down is reported by the commits that need it.
    const found = await state.scan(withPrefix(letterKeys.replays()), 1).catch(() => []);
    isLooking = false;
    if (found.length > 0) for (const watcher of interested) watcher.notify();
  }
  return { watchers, timer: setInterval(() => void look(), LOOK_EVERY).unref() };
}
