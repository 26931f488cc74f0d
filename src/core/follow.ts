import { setMaxListeners } from 'node:events';

/**
 * Aborts `follower` when the signal fires, until the returned function is called. Node 20 never frees a signal from
 * `AbortSignal.any` that has a listener, nor all that the listener holds.
 */
export function follow(signal: AbortSignal, follower: AbortController): () => void {
  const abort = (): void => follower.abort(signal.reason);
  if (signal.aborted) abort();
  // Any number of steps and lanes may follow one signal.
  setMaxListeners(Infinity, signal);
  signal.addEventListener('abort', abort);
  return () => signal.removeEventListener('abort', abort);
}
