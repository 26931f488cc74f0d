import type { Logger } from 'pino';
import { abortable, type Clock, realDate, systemClock } from '../core/clock.ts';
import type { DryRun } from '../core/dry-run.ts';
import type { Duration } from '../core/duration.ts';
import { kindOf, LockedError, RefusedError, RunningElsewhereError } from '../core/errors.ts';
import { extend } from '../core/extend.ts';
import { type ErrorReport, reportOf } from '../core/fault.ts';
import { shardsOf } from '../core/shards.ts';
import { sharedOn } from '../core/shared.ts';
import type { Store } from '../core/store.ts';
import { BadRecordError } from '../engine/failure-policy.ts';
import { Lease } from '../engine/lease.ts';
import { Outages } from '../engine/outages.ts';
import { observeJob } from '../telemetry/observe.ts';
import { chooseInstance, type InstanceOptions, refuseUnknowableContent } from './choose-instance.ts';
import { Recorder } from './history/recorder.ts';
import { InstanceRun } from './instance-run.ts';
import { type Instance, latestInstance } from './instance.ts';
import type { Job } from './job.ts';
import { createLogger } from './log.ts';
import { type GivenParams, subjectOf, validateParams, withScheduled } from './params.ts';
import { DEEPEST, refuseAsStep, treeOf } from './plan/children.ts';
import { JobPlan } from './plan/job-plan.ts';
import type { Host } from './plan/run-flow.ts';
import type { Progress } from './plan/step-work.ts';
import { graceOption, Stopper } from './stopper.ts';
import { storeFor } from './store-for.ts';
import {
  noProgress,
  noTally,
  type Outcome,
  outcomeOfFailure,
  type StepSummary,
  type Summary,
  type Tally,
} from './summary.ts';

export type { Progress };

export interface ExecutionOptions extends InstanceOptions {
  params?: GivenParams;
  /** The time that the run is for. It is part of the instance's identity, and `build` gets it. */
  scheduledAt?: Date | undefined;
  /** Ends a polling job once its source has nothing new, and nothing is queued or delayed. */
  drain?: boolean;
  /** Leaves the shards of a polling job to `startShard`, unless it is drained. */
  leavesShards?: boolean;
  /** How long a stop waits for the work in flight. Default `20s`. */
  grace?: Duration;
  /** Default: JSON lines on stderr. */
  log?: Logger;
  clock?: Clock;
  /** Set by a dry run, for the channels to see. */
  dryRun?: DryRun | undefined;
  /** Set if the job runs as a step of another. */
  parent?: Parent;
}

export interface Parent extends Pick<Stopper, 'stopping' | 'signal'> {
  /** The id of the step's unit. */
  step: string;
  depth: number;
  locks: ReadonlySet<string>;
}

/** The execution closes the store that it gets. */
export type OpenStore = () => Promise<Store>;

/** One launch of a job. */
export class Execution {
  /** Its id, once history has it, or undefined if it ends without that. */
  readonly started: Promise<string | undefined>;
  /** Never rejects: the summary says what went wrong. */
  readonly finished: Promise<Summary>;
  readonly #job: Job;
  readonly #options: ExecutionOptions;
  readonly #grace: number;
  readonly #recorder: Recorder;
  readonly #stopper: Stopper;
  readonly #startedAt = new Date();
  #onStarted!: (id: string | undefined) => void;
  #instance: Instance | undefined;
  #outages: Outages | undefined;
  #run: InstanceRun | undefined;
  #outcome: Outcome = 'stopped';
  #error: ErrorReport | undefined;

  constructor(job: Job, options: ExecutionOptions, openStore: OpenStore) {
    this.#job = job;
    this.#options = options;
    this.#grace = graceOption(options.grace, 'grace');
    this.#recorder = new Recorder(options.log ?? createLogger(), job.name, realDate(options.clock));
    this.#stopper = new Stopper(options.parent);
    this.started = new Promise((resolve) => (this.#onStarted = resolve));
    const launch = (): Promise<Summary> => this.#launch(openStore);
    this.finished = job.trial ? launch() : observeJob(job.name, launch);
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
    const progress = this.#run?.progress() ?? noProgress();
    return { ...progress, waitingFor: this.#outages?.reason ?? progress.waitingFor };
  }

  /** For a plan: the steps that it has reached. */
  steps(): StepSummary[] {
    return this.#run?.steps() ?? [];
  }

  /** What the instance has committed, over all of its executions. */
  totals(): Tally {
    return this.#run?.totals() ?? this.#instance?.completed?.totals ?? noTally();
  }

  async #launch(openStore: OpenStore): Promise<Summary> {
    await this.#open(openStore).catch((error: unknown) => this.#fail(error));
    this.#stopper.dispose();
    this.#onStarted(undefined);
    const steps = this.steps();
    const pausedAt = this.#outcome === 'stopped' ? this.#run?.pausedAt : undefined;
    return {
      status: this.#outcome,
      job: this.#job.name,
      ...(this.#instance && { instance: this.#instance.id }),
      ...(this.#run?.isRecorded && { execution: this.#recorder.id }),
      completedBefore: this.#instance?.completed !== undefined,
      durationMs: Date.now() - this.#startedAt.getTime(),
      ...(this.#run?.tally() ?? noTally()),
      ...(steps.length > 0 && { steps }),
      ...(pausedAt !== undefined && { pausedAt }),
      ...(this.#error && { error: this.#error }),
    };
  }

  async #open(openStore: OpenStore): Promise<void> {
    const { drain = false, dryRun, clock = systemClock, scheduledAt, parent } = this.#options;
    const job = this.#job;
    const given = withScheduled(job, this.#options.params, scheduledAt);
    const plan = new JobPlan(job, await validateParams(job, given), scheduledAt);
    if (parent) refuseAsStep(plan);
    if (parent && parent.depth > DEEPEST)
      throw new RefusedError(`jobs run each other as steps more than ${DEEPEST} deep`);
    refuseUnknowableContent(plan);
    await treeOf(plan);

    const subject = subjectOf(job, plan.params, scheduledAt);
    const { log } = this.#recorder;
    const { stopping, signal } = this.#stopper;
    const outageLimit = plan.isPolling && !drain ? Infinity : job.outageLimit;
    const outages = (this.#outages = new Outages(outageLimit, clock, log));
    const store = await outages.outlast(openStore, stopping);
    const owner = new Lease(store.lanes, subject, (error) => this.#fail(error));
    const shared = sharedOn(store, { clock, dryRun, outageLimit });
    const grace = this.#grace;
    const isSpread = this.#options.leavesShards && !drain && plan.onlyFlow && shardsOf(plan.onlyFlow).length > 0;
    try {
      await this.#own(
        {
          job: job.name,
          store,
          shared,
          owner,
          outages,
          log,
          clock,
          drain,
          grace,
          stopping,
          signal,
          ...(isSpread && { share: {} }),
        },
        plan,
        given,
      );
    } finally {
      await shared.end();
      await this.#recorder.leave();
      await owner.release();
      if (this.#outcome !== 'stopped') await this.#recorder.tidy();
      await store.close();
    }
  }

  async #own(host: Host, plan: JobPlan, params: GivenParams): Promise<void> {
    const { store, shared, outages, owner, log, stopping, signal } = host;
    const onWait = (holder: string): void => log.info(`waiting to see whether ${holder} is still running the job`);
    const take = (): Promise<void> =>
      owner.take(onWait, stopping).catch((error: unknown) => {
        // A stalled owner that holds SQLite's write lock can't be taken over.
        throw error instanceof LockedError ? new RunningElsewhereError(error.message) : error;
      });
    await outages.outlast(take, stopping);

    const channelContext = { polling: plan.isPolling, log, shared, signal };
    const launch = extend(this.#options, { plan, subject: owner.name, store, channelContext });
    const latest = await outages.outlast(() => latestInstance(store.state, owner.name), stopping);
    const chosen = await outages.outlast(() => abortable(chooseInstance(launch, latest), stopping), stopping);
    this.#instance = chosen;
    if (chosen.completed) {
      this.#outcome = 'completed';
      return;
    }

    const run = (this.#run = new InstanceRun({
      host,
      plan,
      chosen,
      latest,
      options: extend(this.#options, { params }),
      recorder: this.#recorder,
      launch: (child, options) => new Execution(child, options, () => storeFor(store)),
      onLost: (error) => this.#fail(error),
      onRecorded: () => {
        this.#recorder.attend(store, owner, () => this.stop());
        if (host.share) this.#recorder.collectPosted();
        this.#onStarted(this.#recorder.id);
      },
    }));
    await run.open(channelContext);
    const { ending, failures } = await run.run();
    for (const { name, error } of failures) this.#fail(error, name);
    if (!ending && !this.#error && signal.aborted)
      log.warn('the grace period ran out, so the work in flight will be done again');
    const outcome = this.#error ? this.#outcome : (ending ?? 'stopped');
    await run.close(outcome, this.#error);
    // The instance is complete only once the store says so.
    this.#outcome = outcome;
  }

  /**
   * The first failure decides the outcome, and stops the rest. A takeover that is found later outranks it, since an owner
   * that wakes may first stumble over the state that its successor has changed.
   */
  #fail(error: unknown, step?: string): void {
    const kind = kindOf(error);
    if (kind === 'interrupted') return;
    this.#stopper.stop(kind === 'elsewhere' ? 0 : this.#grace);
    if (this.#error && kind !== 'elsewhere') return;
    this.#outcome = outcomeOfFailure(kind);
    const stack = error instanceof BadRecordError ? error.fault.error.stack : undefined;
    const report = reportOf(error);
    this.#error = { ...report, ...(step && { message: `${step}: ${report.message}` }), ...(stack && { stack }) };
  }
}
