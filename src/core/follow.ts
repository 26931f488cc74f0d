import { onAbort } from './on-abort.ts';

/**
 * Aborts `follower` when the signal fires, until the returned function is called. Node 20 never frees a signal from
 * `AbortSignal.any` that has a listener, nor all that the listener holds.
 */
export function follow(signal: AbortSignal, follower: AbortController): () => void {
  return onAbort(signal, () => follower.abort(signal.reason));
}
