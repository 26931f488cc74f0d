import { sleep, systemClock } from '../../core/clock.ts';
import { kindOf, RunningElsewhereError } from '../../core/errors.ts';
import type { Store } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';
import { Lease } from '../../engine/lease.ts';

/** Others have the lease for one commit at a time, so only a stalled one makes anyone wait this long. */
const LONGEST_WAIT = 30_000;
const LOOK_EVERY = 20;

/** Lets one process at a time change a job's letters. */
export async function inTurn<T>(
  store: Store,
  job: string,
  work: (commit: (changes: Change[]) => Promise<void>) => Promise<T>,
): Promise<T> {
  const lease = new Lease(store.lanes, `dead-letters:${job}`, () => {});
  const giveUpAt = Date.now() + LONGEST_WAIT;
  for (;;) {
    try {
      await lease.take(() => {}, new AbortController().signal);
      break;
    } catch (error) {
      if (kindOf(error) !== 'elsewhere') throw error;
      if (Date.now() > giveUpAt)
        throw new RunningElsewhereError(`another process is changing the dead letters of ${job}`);
      await sleep(systemClock, LOOK_EVERY);
    }
  }
  return work((changes) => store.lanes.commit(lease, { changes })).finally(() => lease.release());
}
