import { keys, scanValues } from '../core/keyspace.ts';
import { option } from '../core/options.ts';
import type { Store } from '../core/store.ts';
import { loadCheckpoints } from '../engine/checkpoint.ts';
import type { DeadLetter } from '../engine/dead-letter.ts';
import { isHolderAlive } from '../engine/lease.ts';
import type { ExecutionRecord } from './execution-record.ts';
import { type Tally, tallyOf } from './summary.ts';

export type ExecutionStatus = Omit<ExecutionRecord, 'subject'> & { totals: Tally };

/** Executions, newest first. One that hasn't ended shows what its instance has committed by now. */
export async function* listExecutions(
  store: Store,
  { job }: { job?: string | undefined } = {},
): AsyncGenerator<ExecutionStatus> {
  for await (const { subject, ...record } of scanValues<ExecutionRecord>(store.state, keys.executions)) {
    if (job !== undefined && record.job !== job) continue;
    const status =
      record.status === 'running' && !(await isStillRunning(store, subject)) ? 'interrupted' : record.status;
    yield { ...record, status, totals: record.totals ?? tallyOf(await loadCheckpoints(store.state, record.instance)) };
  }
}

/** The next owner of the lease closes the record, so a live holder is this execution. */
export async function isStillRunning(store: Store, subject: string): Promise<boolean> {
  const holding = await store.lanes.holding(subject);
  return holding !== undefined && isHolderAlive(holding) !== false;
}

/** Dead letters, by job and then oldest first. */
export function listDeadLetters(store: Store, { job }: { job?: string | undefined } = {}): AsyncGenerator<DeadLetter> {
  return scanValues(store.state, keys.deadLetters(option.optional(option.name)(job, 'the job')));
}
