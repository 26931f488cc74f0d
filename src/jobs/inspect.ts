import { sleep, systemClock } from '../core/clock.ts';
import { decode } from '../core/codec.ts';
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
async function isStillRunning(store: Store, subject: string): Promise<boolean> {
  const holding = await store.lanes.holding(subject);
  return holding !== undefined && isHolderAlive(holding) !== false;
}

/** Dead letters, by job and then oldest first. */
export function listDeadLetters(store: Store, { job }: { job?: string | undefined } = {}): AsyncGenerator<DeadLetter> {
  return scanValues(store.state, keys.deadLetters(option.optional(option.name)(job, 'the job')));
}

/** The names of the collections that jobs have written to, empty ones included. */
export function listResults(store: Store): AsyncGenerator<string> {
  return scanValues(store.state, keys.resultNames);
}

export interface Result<T = unknown> {
  /** Counts all results that the collection has ever had, from 1. */
  sequence: number;
  value: T;
  /** How many results the cap removed between the last one that was read and this one. */
  missed: number;
}

export interface ReadResultsOptions {
  /** Starts after the result with this number. By default it starts at the oldest that is kept. */
  after?: number;
  /** Waits for new results, until `signal` fires. */
  follow?: boolean;
  signal?: AbortSignal;
}

const FOLLOW_EVERY = 50;

/** Results, oldest first. */
export async function* readResults<T = unknown>(
  store: Store,
  name: string,
  { after, follow = false, signal }: ReadResultsOptions = {},
): AsyncGenerator<Result<T>> {
  let last = after;
  while (!signal?.aborted) {
    const page = await store.results.read(name, last ?? 0, 1000);
    for (const { sequence, value } of page) {
      yield { sequence, value: decode(value) as T, missed: last === undefined ? 0 : sequence - last - 1 };
      last = sequence;
    }
    if (page.length > 0) continue;
    if (!follow) return;
    last ??= 0;
    // The signal ends the loop, and is no error.
    await sleep(systemClock, FOLLOW_EVERY, signal).catch(() => {});
  }
}
