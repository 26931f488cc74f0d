import { systemClock } from '../core/clock.ts';

/** Waits for the work, but no longer than this many milliseconds. Tells whether it has ended. */
export function endsWithin(limit: number, work: Promise<unknown> | undefined): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const cancel = systemClock.setTimer(limit, () => resolve(false));
    Promise.resolve(work)
      .finally(cancel)
      .then(() => resolve(true), reject);
  });
}
