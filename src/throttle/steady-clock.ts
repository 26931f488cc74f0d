import { currentCall } from '../core/call-scope.ts';
import { type Clock, isRealTime, systemClock } from '../core/clock.ts';

export const steadySystemClock: Clock = { ...systemClock, now: () => performance.now() };

/** A clock that is never set back: the system's steady one, or the one that a test has given the running flow. */
export function steadyClock(clock: Clock | undefined = currentCall()?.shared.clock): Clock {
  return clock === undefined || isRealTime(clock) ? steadySystemClock : clock;
}
