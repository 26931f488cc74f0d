import { keys, scanValues } from '../core/keyspace.ts';
import { option } from '../core/options.ts';
import type { Store } from '../core/store.ts';
import type { DeadLetter } from '../engine/dead-letter.ts';
import { isHolderAlive } from '../engine/lease.ts';

/** The next owner of the lease closes the record, so a live holder is this execution. */
export async function isStillRunning(store: Store, subject: string): Promise<boolean> {
  const holding = await store.lanes.holding(subject);
  return holding !== undefined && isHolderAlive(holding) !== false;
}

/** Dead letters, by job and then oldest first. */
export function listDeadLetters(store: Store, { job }: { job?: string | undefined } = {}): AsyncGenerator<DeadLetter> {
  return scanValues(store.state, keys.deadLetters(option.optional(option.name)(job, 'the job')));
}
