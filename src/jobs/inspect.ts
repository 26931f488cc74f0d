import type { Store } from '../core/store.ts';
import { isHolderAlive } from '../engine/lease.ts';

/** The next owner of the lease closes the record, so a live holder is this execution. */
export async function isStillRunning(store: Store, subject: string): Promise<boolean> {
  const holding = await store.lanes.holding(subject);
  return holding !== undefined && isHolderAlive(holding) !== false;
}
