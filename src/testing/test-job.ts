import type { Duration } from '../core/duration.ts';
import { RefusedError } from '../core/errors.ts';
import { option } from '../core/options.ts';
import type { Execution } from '../jobs/execution.ts';
import type { Job } from '../jobs/job.ts';
import { JobError } from '../jobs/run-job.ts';
import type { Summary } from '../jobs/summary.ts';
import { messagesOption, type RigOptions, rigOptions } from './rig-options.ts';
import { Rig, type Written } from './rig.ts';
import { VirtualClock } from './virtual-clock.ts';

export interface TestOptions extends RigOptions {
  /** Resolves also if the job fails. Its `summary` then has the error. */
  mayFail?: boolean;
}

export interface TestResult<T = unknown> extends Written<T> {
  summary: Summary;
  /** How many milliseconds have passed on the job's clock. */
  elapsed: number;
}

const testOptions = option.object({ ...rigOptions, mayFail: option.optional(option.boolean) });

/**
 * Runs a job to its end, in virtual time, with its sinks replaced. A polling job ends as under `--drain`. It rejects with
 * a `JobError` if the job fails.
 */
export async function testJob<T = unknown>(job: Job, options: TestOptions = {}): Promise<TestResult<T>> {
  testOptions(options, 'testJob()');
  const rig = await Rig.open(job, options);
  return new TestRun<T>(rig, options, true).finish();
}

/** Starts a job as `testJob` does, but time passes only when the test says so, and a polling job goes on until it is stopped. */
export async function startTestJob<T = unknown>(job: Job, options: TestOptions = {}): Promise<TestRun<T>> {
  testOptions(options, 'startTestJob()');
  if (options.clock && !(options.clock instanceof VirtualClock))
    throw new RefusedError('startTestJob() moves time itself, so its clock must be a VirtualClock');
  const run = new TestRun<T>(await Rig.open(job, options), options, false);
  await run.advance(0);
  return run;
}

/** A job under test, while it runs. */
export class TestRun<T = unknown> implements Written<T> {
  readonly output: T[];
  readonly outputOf: Written['outputOf'];
  readonly deadLetters: Written['deadLetters'];
  readonly #rig: Rig;
  readonly #mayFail: boolean;
  readonly #startedAt: number;
  #execution: Execution;
  #summary: Summary | undefined;
  #isEndless = false;

  constructor(rig: Rig, { mayFail = false }: TestOptions, drain: boolean) {
    this.output = rig.output as T[];
    this.outputOf = rig.outputOf;
    this.deadLetters = rig.deadLetters;
    this.#rig = rig;
    this.#mayFail = mayFail;
    this.#startedAt = rig.clock.now();
    this.#execution = this.#start(drain);
  }

  /** Adds messages to the input of a polling job, which finds them at its next poll. */
  send(messages: readonly unknown[], source?: string): void {
    this.#rig.add(messagesOption(messages, 'the messages to send'), source);
  }

  /** Lets time pass, and resolves when the job has done all that is due by then. It rejects if the job has failed. */
  async advance(length: Duration): Promise<void> {
    await (this.#rig.clock as VirtualClock).advance(length);
    if (this.#summary?.error && !this.#mayFail) await this.#end();
  }

  /** Gives up what is in flight, as a kill would, and starts the job again on the same store. */
  async restart(): Promise<void> {
    await this.#halt();
    this.#execution = this.#start(false);
    await this.advance(0);
  }

  /** Stops the job where it stands. The summary counts what it has done since it last started. */
  async stop(): Promise<TestResult<T>> {
    await this.#halt();
    return this.#end();
  }

  /** Lets time pass until the job ends. A service is restarted for that, and drains. */
  async finish(): Promise<TestResult<T>> {
    if (this.#isEndless && !this.#summary) {
      await this.#halt();
      this.#execution = this.#start(true);
    }
    await this.#rig.until(this.#execution.finished);
    return this.#end();
  }

  #start(drain: boolean): Execution {
    const execution = this.#rig.start({ drain });
    this.#summary = undefined;
    this.#isEndless = this.#rig.isPolling && !drain;
    void execution.finished.then((summary) => (this.#summary = summary));
    return execution;
  }

  async #halt(): Promise<void> {
    this.#execution.stop();
    await this.#rig.until(this.#execution.finished);
  }

  async #end(): Promise<TestResult<T>> {
    const summary = await this.#execution.finished;
    await this.#rig.close();
    if (summary.error && !this.#mayFail) throw new JobError(summary);
    const { output, outputOf, deadLetters } = this;
    return { output, outputOf, deadLetters, summary, elapsed: this.#rig.clock.now() - this.#startedAt };
  }
}
