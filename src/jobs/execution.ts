import type { Logger } from 'pino';
import { abortable, type Clock, systemClock } from '../core/clock.ts';
import type { QueueGauge } from '../core/component.ts';
import type { DryRun } from '../core/dry-run.ts';
import type { Duration } from '../core/duration.ts';
import { FatalError, kindOf, LockedError, RunningElsewhereError } from '../core/errors.ts';
import { type ErrorReport, reportOf } from '../core/fault.ts';
import { getValue, keys } from '../core/keyspace.ts';
import { option } from '../core/options.ts';
import { inputsOf, isPolling } from '../core/plan.ts';
import type { Shared } from '../core/shared.ts';
import type { Store } from '../core/store.ts';
import type { Change } from '../engine/delivery.ts';
import { BadRecordError } from '../engine/failure-policy.ts';
import { FlowRun } from '../engine/flow-run.ts';
import { Lease } from '../engine/lease.ts';
import { Outages } from '../engine/outages.ts';
import type { RunSettings } from '../engine/run-context.ts';
import { executionChange, type ExecutionRecord, interruptionChanges, newExecutionId } from './execution-record.ts';
import { chooseInstance, fingerprintOf, type Instance, instanceChanges } from './instance.ts';
import type { Job } from './job.ts';
import { createLogger } from './log.ts';
import { displayParams, type GivenParams, subjectOf, validateParams } from './params.ts';
import { routeResults } from './route-results.ts';
import { Stopper } from './stopper.ts';
import { type Outcome, type Summary, type Tally, tallyOf } from './summary.ts';

export interface ExecutionOptions {
  params?: GivenParams;
  /** Ends a polling job once its source has nothing new, and nothing is queued or delayed. */
  drain?: boolean;
  /** Starts from the beginning, whatever became of earlier work with these parameters. */
  newInstance?: boolean;
  /** How long a stop waits for the work in flight. Default `20s`. */
  grace?: Duration;
  /** Default: JSON lines on stderr. */
  log?: Logger;
  clock?: Clock;
  /** Set by a dry run, for the channels to see. */
  dryRun?: DryRun;
}

/** How a running job is doing. The counts are what this execution has committed. */
export interface Progress extends Tally {
  /** How much of the input has committed, now and when this execution began, where its size is known. */
  fraction: number | undefined;
  fractionAtStart: number;
  queues: QueueGauge[];
  /** Set during an outage, and while the flow is paused as unhealthy. */
  waitingFor: string | undefined;
}

/** The execution closes the store that it gets. */
export type OpenStore = () => Promise<Store>;

/** What an execution has once it owns its job. */
type Ownership = Pick<RunSettings, 'shared' | 'plan' | 'store' | 'outages' | 'owner'>;

const graceOption = option.withDefault(option.duration, '20s');

/** One launch of a job. */
export class Execution {
  /** Never rejects: the summary says what went wrong. */
  readonly finished: Promise<Summary>;
  readonly #job: Job;
  readonly #options: ExecutionOptions;
  readonly #grace: number;
  readonly #log: Logger;
  readonly #stopper = new Stopper();
  readonly #startedAt = new Date();
  #instance: Instance | undefined;
  #record: ExecutionRecord | undefined;
  #outages: Outages | undefined;
  #flow: FlowRun | undefined;
  #outcome: Outcome = 'stopped';
  #error: ErrorReport | undefined;

  constructor(job: Job, options: ExecutionOptions, openStore: OpenStore) {
    this.#job = job;
    this.#options = options;
    this.#grace = graceOption(options.grace, 'grace');
    this.#log = (options.log ?? createLogger()).child({ job: job.name });
    this.finished = this.#launch(openStore);
  }

  /** Stops reading, and commits what is in flight within the grace period. */
  stop(): void {
    this.#stopper.stop(this.#grace);
  }

  /** Gives up the work in flight at once, and ends as failed. */
  fail(error: unknown): void {
    this.#fail(error);
    this.#stopper.stop(0);
  }

  progress(): Progress {
    const { atStart = [], now = [] } = this.#flow?.checkpoints ?? {};
    return {
      ...tallyOf(now, atStart),
      fraction: this.#flow?.fractionAt(now),
      fractionAtStart: this.#flow?.fractionAt(atStart) ?? 0,
      queues: this.#flow?.queues ?? [],
      waitingFor: this.#outages?.reason,
    };
  }

  async #launch(openStore: OpenStore): Promise<Summary> {
    try {
      const params = await validateParams(this.#job, this.#options.params ?? {});
      const plan = this.#job.plan(params);
      const subject = subjectOf(this.#job, params);
      const { drain, dryRun, clock = systemClock } = this.#options;
      const limit = isPolling(plan) && !drain ? Infinity : this.#job.outageLimit;
      const outages = (this.#outages = new Outages(limit, clock, this.#log));
      const store = await outages.outlast(openStore, this.#stopper.stopping);
      const owner = new Lease(store.lanes, subject, (error) => this.#fail(error));
      const lastWork: (() => Promise<void>)[] = [];
      const shared: Shared = {
        records: store.records,
        state: store.state,
        clock,
        dryRun,
        outageLimit: limit,
        atEnd: (work) => void lastWork.push(work),
      };
      try {
        await this.#runAsOwner({ shared, plan: routeResults(plan, store.results), store, outages, owner });
      } finally {
        await Promise.allSettled(lastWork.map((work) => work()));
        await owner.release();
        await store.close();
      }
    } catch (error) {
      this.#fail(error);
    }
    this.#stopper.dispose();
    const { atStart = [], now = [] } = this.#flow?.checkpoints ?? {};
    return {
      status: this.#outcome,
      job: this.#job.name,
      ...(this.#instance && { instance: this.#instance.id }),
      ...(this.#record && { execution: this.#record.id }),
      completedBefore: this.#instance?.completed !== undefined,
      durationMs: Date.now() - this.#startedAt.getTime(),
      ...tallyOf(now, atStart),
      ...(this.#error && { error: this.#error }),
    };
  }

  async #runAsOwner(ownership: Ownership): Promise<void> {
    const { plan, store, shared, outages, owner } = ownership;
    const { stopping, signal } = this.#stopper;
    const onWait = (holder: string): void =>
      this.#log.info(`waiting to see whether ${holder} is still running the job`);
    const take = (): Promise<void> =>
      owner.take(onWait, stopping).catch((error: unknown) => {
        // A stalled owner that holds SQLite's write lock can't be taken over.
        throw error instanceof LockedError ? new RunningElsewhereError(error.message) : error;
      });
    await outages.outlast(take, stopping);

    const channelContext = { polling: isPolling(plan), log: this.#log, shared, signal };
    const newInstance = this.#options.newInstance ?? false;
    const launch = { job: this.#job, plan, subject: owner.name, store, newInstance, channelContext };
    const latest = await outages.outlast(() => getValue<Instance>(store.state, keys.instance(owner.name)), stopping);
    this.#instance = await outages.outlast(() => abortable(chooseInstance(launch, latest), stopping), stopping);
    if (this.#instance.completed) this.#outcome = 'completed';
    else await this.#execute(ownership, this.#instance, latest);
  }

  async #execute(ownership: Ownership, chosen: Instance, latest: Instance | undefined): Promise<void> {
    const { plan, store, outages, owner } = ownership;
    const { stopping, signal } = this.#stopper;
    const commit = (changes: Change[], until: AbortSignal): Promise<void> =>
      outages.outlast(() => store.lanes.commit(owner, { changes }), until);
    const { name: job } = this.#job;
    const { subject, id, markerName, lastExecution } = chosen;
    const { drain = false, clock = systemClock, params = {} } = this.#options;
    const record: ExecutionRecord = {
      id: newExecutionId(),
      job,
      subject,
      instance: id,
      ...(this.#job.module !== undefined && { module: this.#job.module }),
      params: displayParams(params),
      status: 'running',
      startedAt: this.#startedAt,
    };
    const instance = { ...chosen, lastExecution: record.id };
    const interrupted = await outages.outlast(() => interruptionChanges(store.state, latest?.lastExecution), stopping);
    await commit([...interrupted, ...instanceChanges(instance), executionChange(record)], stopping);
    this.#record = record;
    this.#log.info({ instance: id, execution: record.id }, lastExecution ? 'resuming' : 'starting');

    const settings = {
      ...ownership,
      job,
      subject,
      instance: id,
      markerName,
      drain,
      log: this.#log,
      clock,
      stopping,
      signal,
    };
    const flow = (this.#flow = new FlowRun(settings, (error) => this.#fail(error)));
    const ending = await flow.run().catch((error: unknown) => this.#fail(error));
    if (ending && !this.#error) this.#outcome = ending === 'complete' ? 'completed' : 'drained';
    if (this.#outcome === 'drained')
      this.#failOnDeadLetters(inputsOf(plan).reduce((sum, { skipLimit }) => sum + skipLimit, 0));

    if (this.#outcome === 'stopped' && signal.aborted)
      this.#log.warn('the grace period ran out, so the work in flight will be done again');

    const endedAt = new Date();
    const { now } = flow.checkpoints;
    if (this.#outcome === 'completed') instance.completed = { at: endedAt, fingerprint: fingerprintOf(plan, now) };
    const ended = {
      ...record,
      status: this.#outcome,
      endedAt,
      totals: tallyOf(now),
      ...(this.#error && { error: this.#error }),
    };
    // A new instance that was refused before it wrote anything must not cost the job the one that it had.
    const isStillborn = latest && latest.id !== id && this.#outcome === 'refused' && ended.totals.written === 0;
    await commit([...instanceChanges(isStillborn ? latest : instance), executionChange(ended)], signal).catch(
      (error: unknown) => {
        // The instance is complete only once the store says so.
        if (this.#outcome === 'completed') this.#outcome = 'stopped';
        throw error;
      },
    );
  }

  #failOnDeadLetters(skipLimit: number): void {
    const { deadLetters } = this.progress();
    if (deadLetters <= skipLimit) return;
    const made = deadLetters === 1 ? 'a dead letter' : `${deadLetters} dead letters`;
    this.#fail(
      new FatalError(
        `the backlog is drained, but it made ${made}, and skip allows ${skipLimit}. See them with: millrace dead-letters ${this.#job.name}`,
      ),
    );
  }

  /**
   * The first failure decides the outcome, and stops the rest. A takeover that is found later outranks it, since an owner
   * that wakes may first stumble over the state that its successor has changed.
   */
  #fail(error: unknown): undefined {
    const kind = kindOf(error);
    if (kind === 'interrupted') return;
    this.#stopper.stop(kind === 'elsewhere' ? 0 : this.#grace);
    if (this.#error && kind !== 'elsewhere') return;
    this.#outcome = kind === 'refused' ? 'refused' : kind === 'elsewhere' ? 'running-elsewhere' : 'failed';
    const stack = error instanceof BadRecordError ? error.fault.error.stack : undefined;
    this.#error = { ...reportOf(error), ...(stack && { stack }) };
  }
}
