import { setImmediate } from 'node:timers/promises';
import type { Logger } from 'pino';
import { decode } from '../../core/codec.ts';
import type { Duration } from '../../core/duration.ts';
import { kindOf, messageOf, RunningElsewhereError } from '../../core/errors.ts';
import { after, keys, keysIn, withPrefix } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { Fence, KeyRange, Store } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';
import { Lease } from '../../engine/lease.ts';
import { forgetDeadLetters } from '../dead-letters/forget.ts';
import { binsOf, instancesWithDeadLetters } from '../dead-letters/kinds.ts';
import { type ExecutionRecord, idPrefixAt } from '../execution-record.ts';
import { hasCommitInDoubt, isStillRunning } from '../inspect.ts';
import { latestInstance } from '../instance.ts';
import { lastRecordOf } from './executions.ts';
import { indexKeysOf } from './indexes.ts';
import { interventionsAround } from './interventions.ts';
import { isPruningDue, notePruned, retentionLimit } from './retention.ts';

export interface PruneOptions {
  /** Default: the time that the store keeps history for. */
  olderThan?: Duration | undefined;
  /** Only counts. */
  dryRun?: boolean | undefined;
  /** Ends it early. What is pruned by then stays so. */
  signal?: AbortSignal | undefined;
}

export interface Pruned {
  /** It was about executions that had ended before this. */
  before: Date;
  /** Those removed, with their steps and logs. */
  executions: number;
  /** The closed instances whose working state was removed. */
  instances: number;
  /** Old executions that stay, because their instance is unfinished, has dead letters, or has had some seen to since. */
  kept: number;
}

/** No job's name has an `@`. */
const LEASE = '@prune';
/** At most. A released lease keeps tokens rising although the store's clock is set back. */
const LEASES_STAY = 86_400_000;
const PAGE = 100;
const COMMIT_SIZE = 2000;

const pruneOptions = option.object({
  olderThan: option.optional(option.duration),
  dryRun: option.withDefault(option.boolean, false),
  signal: option.optional(
    option.define('an AbortSignal', (value) => (value instanceof AbortSignal ? value : undefined)),
  ),
});

/**
 * Removes old executions, and the working state of the instances that they closed. That an instance completed stays
 * known, and an instance that is unfinished or has dead letters keeps its state and its last execution.
 */
export async function pruneHistory(store: Store, options: PruneOptions = {}): Promise<Pruned> {
  const { olderThan, dryRun, signal = new AbortController().signal } = pruneOptions(options, 'pruneHistory()');
  const before = olderThan === undefined ? await retentionLimit(store) : store.records.now() - olderThan;
  if (dryRun) return new Pruning(store, before).run(signal);

  const lease = new Lease(store.lanes, LEASE, () => {});
  try {
    await lease
      .take(() => {}, signal)
      .catch((error: unknown) => {
        throw kindOf(error) === 'elsewhere' ? new RunningElsewhereError(`pruning: ${messageOf(error)}`) : error;
      });
    const pruned = await new Pruning(store, before, lease).run(signal);
    if (!signal.aborted) await store.lanes.sweep(Math.max(before, store.records.now() - LEASES_STAY));
    return pruned;
  } finally {
    await lease.release();
  }
}

/** Prunes at most once an hour, whichever processes ask. It is cheap to ask, and a failure is only logged. */
export async function pruneWhenDue(
  store: Store,
  { log, signal }: { log: Logger; signal?: AbortSignal },
): Promise<void> {
  try {
    if (!(await isPruningDue(store))) return;
    if ((await store.lanes.holding(LEASE))?.expired === false) return;
    const pruned = await pruneHistory(store, { signal });
    if (pruned.executions > 0) log.info(pruned, 'pruned history');
    // Work that was cut short goes on at the next call, unless all its time went on what must be kept.
    if (!signal?.aborted || pruned.executions === 0) await notePruned(store);
  } catch (error) {
    if (kindOf(error) !== 'elsewhere' && !signal?.aborted) log.warn(`history was not pruned: ${messageOf(error)}`);
  }
}

class Pruning {
  readonly #store: Store;
  /** A dry run has none. */
  readonly #fence: Fence | undefined;
  readonly #pruned: Pruned;
  #lettered: Set<string> | undefined;
  #removals: Change[] = [];

  constructor(store: Store, before: number, fence?: Fence) {
    this.#store = store;
    this.#fence = fence;
    this.#pruned = { before: new Date(before), executions: 0, instances: 0, kept: 0 };
  }

  async run(signal: AbortSignal): Promise<Pruned> {
    const { before } = this.#pruned;
    const range = { ...withPrefix(keys.executions), from: keys.executions + idPrefixAt(before.getTime()) };
    for (let page; !signal.aborted && (page = await this.#store.state.scan(range, PAGE)).length > 0;) {
      for (const { value } of page) {
        const record = decode(value) as ExecutionRecord;
        if (!signal.aborted && (record.endedAt ?? record.startedAt) <= before) await this.#prune(record);
      }
      range.from = after(page.at(-1)!.key);
      // SQLite answers without leaving the event loop's turn.
      await setImmediate();
    }
    await this.#flush();
    return this.#pruned;
  }

  /** The record goes last, so that a pruning which is cut off finds its place again. */
  async #prune(record: ExecutionRecord): Promise<void> {
    const { state } = this.#store;
    const latest = await latestInstance(state, record.subject);
    // Ids follow the clocks of their hosts, which may disagree about which execution came last.
    const isLast =
      latest?.lastExecution === record.id || (await lastRecordOf(state, record.instance))?.id === record.id;
    const { newer, older } = interventionsAround(record.instance, this.#pruned.before);
    if (isLast) await this.#remove(older);
    // Interventions are looked for last, as the one that removes an instance's last letter commits with that.
    const isKept = async (): Promise<boolean> =>
      (await this.#isNeeded(record)) || (await state.scanKeys(newer, 1)).length > 0;
    if (record.status === 'running' || (isLast && (await isKept()))) {
      this.#pruned.kept++;
      return;
    }
    if (isLast) {
      if (this.#fence) await forgetDeadLetters(this.#store, record.job, [record.instance]);
      await this.#remove(withPrefix(keys.work(record.instance)));
      this.#pruned.instances++;
    }
    await this.#remove(withPrefix(keys.history(record.id)));
    for (const key of [...indexKeysOf(record), keys.executions + record.id]) this.#removals.push([key, undefined]);
    this.#pruned.executions++;
  }

  /** Whether anything may yet go on with the instance that this execution was the last to work on. */
  async #isNeeded({ job, subject, instance, status }: ExecutionRecord): Promise<boolean> {
    if (status !== 'completed') {
      // A new instance that is refused gives its place back, so one that it has replaced is safe only after its run.
      const isRunning = await isStillRunning(this.#store, subject);
      const latest = await latestInstance(this.#store.state, subject);
      if (latest?.id === instance ? !latest.completed && !latest.abandoned : isRunning) return true;
      // Only a commit that is in doubt tells the next reader of a shared queue that messages may be repeated.
      if (await hasCommitInDoubt(this.#store.state, instance)) return true;
    }
    this.#lettered ??= await instancesWithDeadLetters(this.#store);
    // A replay that was ending meanwhile may have left letters again.
    return this.#lettered.has(instance) || (await binsOf(this.#store.state, { job, instance })).length > 0;
  }

  async #remove(range: KeyRange): Promise<void> {
    for await (const page of keysIn(this.#store.state, range, COMMIT_SIZE)) {
      for (const key of page) this.#removals.push([key, undefined]);
      if (this.#removals.length >= COMMIT_SIZE) await this.#flush();
    }
  }

  async #flush(): Promise<void> {
    const changes = this.#removals;
    this.#removals = [];
    if (this.#fence && changes.length > 0) await this.#store.lanes.commit(this.#fence, { changes });
  }
}
