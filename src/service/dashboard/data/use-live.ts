import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { refreshes } from './connection.ts';
import { getText, Refusal, TOO_SLOW } from './request.ts';

export interface Live<T> {
  /** The last good reply. It stays while later requests fail. */
  data?: T;
  error?: Error;
}

/** How to ask for only what is new since a reply, and to add that to it. */
export interface Sequel<T> {
  address: (shown: T) => string;
  merge: (shown: T, reply: T) => T;
}

/** A slow service is asked less often: it spends at most about this share of its time on one view. */
const SHARE = 0.1;
const LONGEST_PAUSE = 10_000;
const ANSWER_WITHIN = 10_000;

/**
 * Keeps asking for an address while the page is visible, one request at a time. `every` gives the pause after a reply
 * in milliseconds, which is Infinity for what no longer changes.
 */
export function useLive<T>(
  address: string | undefined,
  every: number | ((data: T) => number),
  sequel?: Sequel<T>,
): Live<T> {
  const [state, setState] = useState<Live<T> & { address?: string }>({});
  const pace = useRef(every);
  pace.current = every;

  useLayoutEffect(() => {
    if (address === undefined) return undefined;
    let current: AbortController | undefined;
    let timer: number | undefined;
    let shown: { text: string; data: T } | undefined;
    let failures = 0;

    const stop = (): void => {
      current?.abort();
      current = undefined;
      window.clearTimeout(timer);
    };

    /** Returns the pause before the next request. */
    const ask = async (signal: AbortSignal): Promise<number> => {
      const startedAt = performance.now();
      try {
        const text = await getText(shown && sequel ? sequel.address(shown.data) : address, signal);
        if (text !== shown?.text || failures > 0) {
          const reply = JSON.parse(text) as T;
          shown = { text, data: shown && sequel ? sequel.merge(shown.data, reply) : reply };
          setState({ address, data: shown.data });
        }
        failures = 0;
        const pause = typeof pace.current === 'number' ? pace.current : pace.current(shown.data);
        return Math.max(pause, Math.min(LONGEST_PAUSE, (performance.now() - startedAt) / SHARE));
      } catch (error) {
        if (signal.aborted && signal.reason !== TOO_SLOW) return Infinity;
        const isGone = error instanceof Refusal && error.status < 500 && error.status !== 429;
        setState({ address, error: error as Error, ...(!isGone && { data: shown?.data }) });
        return isGone ? Infinity : Math.min(LONGEST_PAUSE, 1000 * 2 ** failures++);
      }
    };

    const start = (): void => {
      stop();
      // A page that opens in a tab behind gets its first reply, and no more.
      if (document.hidden && (shown || failures > 0)) return;
      const own = (current = new AbortController());
      timer = window.setTimeout(() => own.abort(TOO_SLOW), ANSWER_WITHIN);
      void ask(own.signal).then((pause) => {
        if (own !== current) return;
        stop();
        if (pause < Infinity) timer = window.setTimeout(start, pause);
      });
    };

    start();
    const stopListening = refreshes.listen(start);
    return () => {
      stopListening();
      stop();
    };
  }, [address]);

  return state.address === address ? state : {};
}
