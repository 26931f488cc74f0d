import { changeRecord } from '../../core/change-record.ts';
import { type Duration, parseDuration } from '../../core/duration.ts';
import { keys } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { Records, Store } from '../../core/store.ts';
import { idPrefixAt } from '../execution-record.ts';

const DEFAULT_RETENTION = '30d';

const PRUNE_EVERY = 3_600_000;

/** How long a process goes by the answer that pruning is not due. */
const ASK_EVERY = 60_000;

const askedAt = new WeakMap<Records, number>();

const retentionOption = option.define("a duration above zero, such as '90d', or 'forever'", (value) =>
  value === 'forever' || parseDuration(value) ? (value as Duration) : undefined,
);

/** How long history is kept. It is in the store, so that no process prunes what another was told to keep. */
export async function getRetention({ records }: Store): Promise<Duration> {
  const stored = await records.get(keys.retention);
  return stored === undefined ? DEFAULT_RETENTION : (JSON.parse(stored) as Duration);
}

/** Takes a duration, or `forever`. */
export async function setRetention({ records }: Store, keep: Duration): Promise<void> {
  const text = JSON.stringify(retentionOption(keep, 'the time to keep history'));
  await changeRecord(records, keys.retention, Infinity, () => text);
}

/** The time before which history is no longer kept. */
export async function retentionLimit(store: Store): Promise<number> {
  return Math.max(0, store.records.now() - (parseDuration(await getRetention(store)) ?? Infinity));
}

/** Whether some history is old enough, and an hour has passed since the last pruning. A store that is down has none due. */
export async function isPruningDue(store: Store): Promise<boolean> {
  const { records, state } = store;
  if (Math.abs(Date.now() - (askedAt.get(records) ?? 0)) < ASK_EVERY) return false;
  try {
    const from = keys.executions + idPrefixAt(await retentionLimit(store));
    const hasOld = (await state.scanKeys({ from, to: `${keys.executions}\x7f` }, 1)).length > 0;
    if (hasOld && records.now() - Number((await records.get(keys.prunedAt)) ?? 0) >= PRUNE_EVERY) return true;
  } catch {}
  askedAt.set(records, Date.now());
  return false;
}

export async function notePruned({ records }: Store): Promise<void> {
  await changeRecord(records, keys.prunedAt, Infinity, () => String(records.now()));
}
