import { type Clock, systemClock } from '../core/clock.ts';
import { option } from '../core/options.ts';

let latest = systemClock;

export const clockOption = option.define('a clock, such as new VirtualClock() or systemClock', (value) =>
  typeof (value as Partial<Clock> | null | undefined)?.setTimer === 'function' ? (value as Clock) : undefined,
);

/** Makes fake APIs follow this clock, until the returned function is called. */
export function useClock(clock: Clock): () => void {
  latest = clock;
  return () => {
    if (latest === clock) latest = systemClock;
  };
}

export function latestClock(): Clock {
  return latest;
}
