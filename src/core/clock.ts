/** The time that flows see. Tests replace it, so that a day's delay takes no time. */
export interface Clock {
  /** Milliseconds since 1970. */
  now(): number;
  /** Returns a function that cancels the timer. */
  setTimer(delay: number, callback: () => void): () => void;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  setTimer(delay, callback) {
    let timer: NodeJS.Timeout;
    const arm = (left: number): void => {
      timer =
        left > LONGEST_TIMEOUT
          ? setTimeout(arm, LONGEST_TIMEOUT, left - LONGEST_TIMEOUT)
          : setTimeout(callback, Math.max(0, left));
    };
    arm(delay);
    return () => clearTimeout(timer);
  },
};

/** Tells the time as a store does, so that all who share that agree on it, whatever their own clocks say. */
export function clockOfStore(records: Pick<Clock, 'now'>): Clock {
  return { ...systemClock, now: () => records.now() };
}

/** False for a test's clock. */
export function isRealTime(clock: Clock): boolean {
  return clock.setTimer === systemClock.setTimer;
}

/** The time for history, which a test's clock doesn't move. */
export function realDate(clock: Clock = systemClock): Date {
  return new Date((isRealTime(clock) ? clock : systemClock).now());
}

/** Rejects with the signal's reason. */
export function sleep(clock: Clock, delay: number, signal?: AbortSignal): Promise<void> {
  let cancel: () => void;
  const timer = new Promise<void>((resolve) => {
    cancel = clock.setTimer(delay, resolve);
  });
  return signal ? abortable(timer, signal).finally(() => cancel()) : timer;
}

/** Stops waiting when the signal fires, and rejects with its reason. The work itself goes on. */
export function abortable<T>(work: PromiseLike<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort, { once: true });
    Promise.resolve(work)
      .finally(() => signal.removeEventListener('abort', abort))
      .then(resolve, reject);
  });
}
