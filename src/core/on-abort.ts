import { setMaxListeners } from 'node:events';

/** Calls the listener when the signal fires, or at once if it has, until the returned function is called. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) listener();
  // Any number of steps and lanes may listen to one signal.
  setMaxListeners(Infinity, signal);
  signal.addEventListener('abort', listener);
  return () => signal.removeEventListener('abort', listener);
}
