import type { Logger } from 'pino';
import { extend } from '../../core/extend.ts';
import { keys, withPrefix } from '../../core/keyspace.ts';
import type { Fence, Store } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';
import { executionChanges, type ExecutionRecord, newExecutionId } from '../execution-record.ts';
import type { GivenParams } from '../params.ts';
import { resultsElsewhere } from '../route-results.ts';
import { LOG_LIMITS, LogBook } from './log-book.ts';
import { tapped } from './log-tap.ts';
import { isPruningDue } from './retention.ts';
import { listenForStop } from './stop-requests.ts';
import { storedParams } from './stored-params.ts';

export interface Opening extends Pick<ExecutionRecord, 'subject' | 'instance' | 'module'> {
  store: Store;
  /** As they were given, before the job's schema saw them. */
  params: GivenParams;
  scheduledAt?: Date | undefined;
  drain?: boolean | undefined;
  startedBy?: string | undefined;
}

export interface Closing extends Pick<ExecutionRecord, 'status' | 'pausedAt'> {
  endedAt: Date;
  totals: NonNullable<ExecutionRecord['totals']>;
  error?: ExecutionRecord['error'] | undefined;
}

/** How long a line waits for others to share its commit. A kill can take the lines of this last moment. */
const SAVE_AFTER = 250;

/** How often it looks for the lines that other processes have posted. */
const COLLECT_EVERY = 1000;

/** How long an execution that has ended spends on pruning, when that is due. */
const PRUNE_FOR = 2000;

/** Writes one execution's history, and hears of a request to stop it. */
export class Recorder {
  readonly id: string;
  /** Its lines are stored, by their `step` and `partition`. */
  readonly log: Logger;
  readonly #startedAt: Date;
  readonly #job: string;
  readonly #book: LogBook;
  #record: ExecutionRecord | undefined;
  #store: Store | undefined;
  /** Set while lines may be committed. */
  #owner: Fence | undefined;
  #timer: NodeJS.Timeout | undefined;
  #saving: Promise<void> | undefined;
  #stopListening: (() => void) | undefined;
  #collector: NodeJS.Timeout | undefined;
  #isCollectingDue = false;
  #isAskedToStop = false;

  constructor(log: Logger, job: string, startedAt: Date) {
    this.#startedAt = startedAt;
    this.id = newExecutionId(this.#startedAt.getTime());
    this.#job = job;
    this.#book = new LogBook(this.id);
    this.log = tapped(log, job, (line) => {
      this.#book.add(line);
      this.#saveSoon();
    });
  }

  /** The changes that record it as running. */
  opening({ store, subject, instance, module, params, scheduledAt, drain, startedBy }: Opening): Change[] {
    const results = resultsElsewhere(store);
    this.#record = {
      id: this.id,
      job: this.#job,
      subject,
      instance,
      ...storedParams(params),
      ...(module !== undefined && { module }),
      folder: process.cwd(),
      ...(results && { results }),
      ...(scheduledAt && { scheduledAt }),
      ...(drain && { drain }),
      ...(startedBy !== undefined && { startedBy }),
      status: 'running',
      startedAt: this.#startedAt,
    };
    return executionChanges(this.#record);
  }

  /** Call it once the opening has committed. From then on lines are stored, and a request to stop is heard. */
  attend(store: Store, owner: Fence, onStop: () => void): void {
    this.#store = store;
    this.#owner = owner;
    this.#stopListening = listenForStop(store.records, this.id, () => {
      if (this.#isAskedToStop) return;
      this.#isAskedToStop = true;
      this.log.info('an operator has asked the job to stop');
      onStop();
    });
    this.#saveSoon();
  }

  /** From now on, the lines that other processes post for it join its own. */
  collectPosted(): void {
    if (!this.#owner) return;
    this.#collector ??= setInterval(() => {
      this.#isCollectingDue = true;
      this.#saveSoon();
    }, COLLECT_EVERY).unref();
  }

  /** The changes that record its end, and its last lines. */
  async closing({ error, ...ending }: Closing): Promise<Change[]> {
    await this.#fallSilent();
    if (this.#collector) await this.#collect();
    const { read, written, deadLetters } = ending.totals;
    this.#book.add({
      time: Date.now(),
      level: error ? 'error' : 'info',
      message: error?.message ?? ending.status,
      fields: error?.stack === undefined ? { read, written, deadLetters } : { stack: error.stack },
    });
    const record = this.#record!;
    const ended: ExecutionRecord = extend(record, ending);
    if (error) ended.error = error;
    if (this.#isAskedToStop) ended.stopRequested = true;
    return [...executionChanges(ended, record), ...this.#book.unsaved().changes];
  }

  /** Call it whatever happened, while the lease is held. */
  async leave(): Promise<void> {
    if (this.#owner) await this.#save(this.#owner);
    await this.#fallSilent();
  }

  /** Prunes for a moment if that is due, so that history needs no service. It never fails. */
  async tidy(): Promise<void> {
    if (!this.#store || !(await isPruningDue(this.#store))) return;
    const { pruneWhenDue } = await import('./prune.ts');
    await pruneWhenDue(this.#store, { log: this.log, signal: AbortSignal.timeout(PRUNE_FOR) });
  }

  async #fallSilent(): Promise<void> {
    this.#owner = undefined;
    clearTimeout(this.#timer);
    clearInterval(this.#collector);
    this.#stopListening?.();
    await this.#saving;
  }

  #saveSoon(): void {
    const owner = this.#owner;
    if (!owner || this.#timer || !(this.#book.hasUnsaved || this.#isCollectingDue)) return;
    this.#timer = setTimeout(() => {
      const collected = this.#isCollectingDue ? this.#collect() : Promise.resolve();
      this.#saving = collected
        .then(() => this.#save(owner))
        .then(() => {
          this.#timer = undefined;
          this.#saveSoon();
        });
    }, SAVE_AFTER).unref();
  }

  /** It never runs beside a commit of lines, which would remove some that it has found. */
  async #collect(): Promise<void> {
    const range = withPrefix(keys.postedLogs(this.id));
    const posted = await this.#store!.state.scan(range, LOG_LIMITS.execution).catch(() => []);
    for (const entry of posted) this.#book.collect(entry);
    this.#isCollectingDue = posted.length >= LOG_LIMITS.part;
  }

  /** A store that is down, or a takeover, is reported by the commits of the work. The lines wait for the next try. */
  async #save(owner: Fence): Promise<void> {
    const { changes, saved } = this.#book.unsaved();
    if (changes.length > 0) await this.#store!.lanes.commit(owner, { changes }).then(saved, () => {});
  }
}
