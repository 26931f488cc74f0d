import type { Logger } from 'pino';
import { abortable, type Clock, systemClock } from '../core/clock.ts';
import type { QueueGauge } from '../core/component.ts';
import type { Duration } from '../core/duration.ts';
import { FatalError, kindOf, messageOf, RunningElsewhereError } from '../core/errors.ts';
import { type ErrorReport, reportOf } from '../core/fault.ts';
import { getValue, keys } from '../core/keyspace.ts';
import { option } from '../core/options.ts';
import type { FlowPlan } from '../core/plan.ts';
import type { Store } from '../core/store.ts';
import { sourceMarkOf } from '../engine/checkpoint.ts';
import { BadRecordError } from '../engine/failure-policy.ts';
import { FlowRun } from '../engine/flow-run.ts';
import { Lease } from '../engine/lease.ts';
import { executionChange, type ExecutionRecord, interruptionChanges, newExecutionId } from './execution-record.ts';
import { chooseInstance, type Instance, instanceChanges } from './instance.ts';
import type { Job } from './job.ts';
import { createLogger } from './log.ts';
import { displayParams, type GivenParams, subjectOf, validateParams } from './params.ts';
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

/** Opens the store for the length of `use`. */
export type WithStore = (use: (store: Store) => Promise<void>) => Promise<void>;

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
  #flow: FlowRun | undefined;
  #outcome: Outcome = 'stopped';
  #error: ErrorReport | undefined;

  constructor(job: Job, options: ExecutionOptions, withStore: WithStore) {
    this.#job = job;
    this.#options = options;
    this.#grace = graceOption(options.grace, 'grace');
    this.#log = (options.log ?? createLogger()).child({ job: job.name });
    this.finished = this.#launch(withStore);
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
      fraction: sourceMarkOf(now)?.fraction,
      fractionAtStart: sourceMarkOf(atStart)?.fraction ?? 0,
      queues: this.#flow?.queues ?? [],
      waitingFor: this.#flow?.waitingFor,
    };
  }

  async #launch(withStore: WithStore): Promise<Summary> {
    try {
      const params = await validateParams(this.#job, this.#options.params ?? {});
      const plan = this.#job.plan(params);
      const subject = subjectOf(this.#job, params);
      await withStore((store) => this.#runAsOwner(store, plan, subject));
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

  async #runAsOwner(store: Store, plan: FlowPlan, subject: string): Promise<void> {
    const { stopping, signal } = this.#stopper;
    const lease = await Lease.take(store.lanes, subject, {
      signal: stopping,
      onWait: (holder) => this.#log.info(`waiting to see whether ${holder} is still running the job`),
      onLost: (error) => this.#fail(error),
    }).catch((error: unknown) => {
      // A stalled owner that holds SQLite's write lock can't be taken over.
      throw kindOf(error) === 'outage' ? new RunningElsewhereError(messageOf(error)) : error;
    });
    try {
      const channelContext = { polling: plan.input.polling !== undefined, log: this.#log, signal };
      const newInstance = this.#options.newInstance ?? false;
      const latest = await getValue<Instance>(store.state, keys.instance(subject));
      const launch = { job: this.#job, plan, subject, store, newInstance, channelContext };
      this.#instance = await abortable(chooseInstance(launch, latest), stopping);
      if (this.#instance.completed) this.#outcome = 'completed';
      else await this.#execute(store, plan, lease, this.#instance, latest);
    } finally {
      await lease.release();
    }
  }

  async #execute(
    store: Store,
    plan: FlowPlan,
    lease: Lease,
    chosen: Instance,
    latest: Instance | undefined,
  ): Promise<void> {
    const { name: job, outageLimit } = this.#job;
    const { subject, id, markerName, lastExecution } = chosen;
    const { drain = false, clock = systemClock, params = {} } = this.#options;
    const record: ExecutionRecord = {
      id: newExecutionId(),
      job,
      subject,
      instance: id,
      params: displayParams(params),
      status: 'running',
      startedAt: this.#startedAt,
    };
    const instance = { ...chosen, lastExecution: record.id };
    const interrupted = await interruptionChanges(store.state, latest?.lastExecution);
    await store.lanes.commit(lease, {
      changes: [...interrupted, ...instanceChanges(instance), executionChange(record)],
    });
    this.#record = record;
    this.#log.info({ instance: id, execution: record.id }, lastExecution ? 'resuming' : 'starting');

    const { stopping, signal } = this.#stopper;
    const settings = {
      plan,
      store,
      job,
      subject,
      instance: id,
      markerName,
      afterTakeover: lease.wasTakenOver,
      drain,
      outageLimit,
      log: this.#log,
      clock,
      stopping,
      signal,
    };
    const flow = (this.#flow = new FlowRun(settings, (error) => this.#fail(error)));
    const ending = await flow.run().catch((error: unknown) => this.#fail(error));
    if (ending && !this.#error) this.#outcome = ending === 'complete' ? 'completed' : 'drained';
    if (this.#outcome === 'drained') this.#failOnDeadLetters(plan.input.skipLimit);

    if (this.#outcome === 'stopped' && signal.aborted)
      this.#log.warn('the grace period ran out, so the work in flight will be done again');

    const endedAt = new Date();
    const { now } = flow.checkpoints;
    if (this.#outcome === 'completed')
      instance.completed = { at: endedAt, fingerprint: sourceMarkOf(now)?.fingerprint };
    const ended = {
      ...record,
      status: this.#outcome,
      endedAt,
      totals: tallyOf(now),
      ...(this.#error && { error: this.#error }),
    };
    // A new instance that was refused before it wrote anything must not cost the job the one that it had.
    const isStillborn = latest && latest.id !== id && this.#outcome === 'refused' && ended.totals.written === 0;
    await store.lanes.commit(lease, {
      changes: [...instanceChanges(isStillborn ? latest : instance), executionChange(ended)],
    });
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

  /** The first failure decides the outcome, and stops the rest. */
  #fail(error: unknown): undefined {
    const kind = kindOf(error);
    if (kind === 'interrupted') return;
    this.#stopper.stop(kind === 'elsewhere' ? 0 : this.#grace);
    if (this.#error) return;
    this.#outcome = kind === 'refused' ? 'refused' : kind === 'elsewhere' ? 'running-elsewhere' : 'failed';
    const stack = error instanceof BadRecordError ? error.fault.error.stack : undefined;
    this.#error = { ...reportOf(error), ...(stack && { stack }) };
  }
}
