import { setMaxListeners } from 'node:events';
import { follow } from 'millrace/kit';

/** A controller that follows a signal. Unlike `AbortSignal.any`, it leaves nothing on that once it has fired. */
export function closerOf(signal: AbortSignal): AbortController {
  const closer = new AbortController();
  setMaxListeners(Infinity, closer.signal);
  closer.signal.addEventListener('abort', follow(signal, closer));
  return closer;
}
