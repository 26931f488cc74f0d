import type { Logger } from 'pino';
import type { Clock } from '../core/clock.ts';
import { unlessWithheld, withholdColumns } from '../core/column-finders.ts';
import { overrideEnv } from '../core/env.ts';
import { RefusedError } from '../core/errors.ts';
import { type FlowPlan, type Input, inputsOf } from '../core/plan.ts';
import type { Store } from '../core/store.ts';
import type { DeadLetter } from '../engine/dead-letter.ts';
import type { Execution } from '../jobs/execution.ts';
import type { Job } from '../jobs/job.ts';
import { createLogger } from '../jobs/log.ts';
import { validateParams, withScheduled } from '../jobs/params.ts';
import { pathOf } from '../jobs/plan/child-run.ts';
import { treeOf } from '../jobs/plan/children.ts';
import { functionWork } from '../jobs/plan/function-work.ts';
import { JobPlan } from '../jobs/plan/job-plan.ts';
import type { Step } from '../jobs/plan/plan.ts';
import type { StepWork, Trial } from '../jobs/plan/step-work.ts';
import { jobOption, startJob } from '../jobs/run-job.ts';
import { onlyLooking } from '../jobs/trial/only-looking.ts';
import { Capture, forgiving, replaceInputs } from '../jobs/trial/replace-channels.ts';
import { withStandIns } from '../jobs/trial/stand-ins.ts';
import { openThrowawayStore } from '../jobs/trial/throwaway-store.ts';
import { copying } from './copying.ts';
import { JobParts } from './job-parts.ts';
import { refuseMadeUpPlace, refuseNeededVariables } from './made-up-variables.ts';
import { memorySource } from './memory-source.ts';
import { listOf, pickEndpoints } from './pick-endpoints.ts';
import type { RigOptions } from './rig-options.ts';
import { useClock } from './test-clock.ts';
import { VirtualClock } from './virtual-clock.ts';

/** What a job has written. */
export interface Written<T = unknown> {
  /** All that its sinks got, in the order of their commits. */
  readonly output: T[];
  /** What one sink got. Name it by its stage, or by a part of its identity, such as the name of its table or file. */
  readonly outputOf: <Row = unknown>(sink: string) => Row[];
  readonly deadLetters: DeadLetter[];
}

/** A job between made-up sources and sinks, with a store and a clock. It may be started again, and then resumes. */
export class Rig implements Written {
  readonly clock: Clock;
  readonly isPolling: boolean;
  readonly parts: JobParts;
  readonly output: unknown[] = [];
  readonly deadLetters: DeadLetter[] = [];
  readonly #job: Job;
  readonly #options: RigOptions;
  /** By the ids of the sources that are replaced. */
  readonly #inputs = new Map<string, unknown[]>();
  readonly #realSources: Set<string>;
  readonly #realSinks: Set<string>;
  /** For each message of the output, the id of its sink. */
  readonly #writers: string[] = [];
  /** Made-up values, by the names of the variables that are set nowhere. */
  readonly #standIns: Record<string, string>;
  #store!: Store;

  readonly #capture = new Capture(({ id }, rows) => {
    for (const row of rows) {
      this.output.push(row);
      this.#writers.push(id);
    }
  });

  private constructor(job: Job, options: RigOptions, parts: JobParts, standIns: Record<string, string>) {
    const {
      input = {},
      realSources = [],
      realSinks = [],
      tasks = {},
      realCommands = [],
      clock = new VirtualClock(),
    } = options;
    this.clock = clock;
    this.isPolling = parts.isPolling;
    this.parts = parts;
    this.#job = job;
    this.#options = options;
    this.#standIns = standIns;
    for (const name of [...Object.keys(tasks), ...realCommands]) parts.refuseUnknownStep(name);
    this.#realSources = new Set(realSources.map((name) => this.#sourceId(name)));
    this.#realSinks = new Set(realSinks.flatMap((name) => pickEndpoints(this.parts.sinks, name, 'sink')));
    const named = Array.isArray(input)
      ? [[undefined, input] as const]
      : Object.entries<readonly unknown[]>(input as never);
    for (const [name, list] of named) this.#inputs.set(this.#sourceId(name), [...list]);
  }

  /** The options must have been checked. */
  static async open(job: Job, options: RigOptions): Promise<Rig> {
    const { scheduledAt } = options;
    const params = await validateParams(
      jobOption(job, 'the job to test'),
      withScheduled(job, options.params, scheduledAt),
    );
    const { result: parts, standIns } = await withStandIns(
      options.env ?? {},
      async () => new JobParts(await treeOf(new JobPlan(job, params, scheduledAt))),
    );
    refuseNeededVariables(standIns.env, parts);
    const rig = new Rig(job, options, parts, standIns.env);
    rig.#store = await openThrowawayStore((letter) => rig.deadLetters.push(letter));
    return rig;
  }

  get store(): Store {
    return this.#store;
  }

  start({ store = this.#store, drain }: { store?: Store; drain: boolean }): Execution {
    const { params = {}, scheduledAt, log = silentLog() } = this.#options;
    const restores = [overrideEnv({ given: { ...this.#standIns, ...this.#options.env } }), useClock(this.clock)];
    const rewrite = (built: FlowPlan, path: string): FlowPlan => {
      this.parts.add(built, path);
      const lists = new Map(inputsOf(built).map((input) => [input.id, this.#listFor(input, path)]));
      for (const { id, source } of inputsOf(built)) {
        if (lists.get(id)) restores.push(withholdColumns(source));
        else refuseMadeUpPlace({ id: pathOf(path, id), identity: source.identity }, this.#standIns);
      }
      const lanes = built.lanes.map(({ output, ...lane }) => ({
        ...lane,
        output: output && { ...output, findColumns: unlessWithheld(output.findColumns) },
      }));
      const captured = this.#capture.replaceSinks({ ...built, lanes }, path, ({ id }) => this.#realSinks.has(id));
      return replaceInputs(captured, (input) => this.#replace(input, pathOf(path, input.id), lists.get(input.id)));
    };
    const trial: Trial = { rewrite, run: (step, context, path) => this.#workFor(step, path).run(context) };
    const settings = { params, scheduledAt, store, drain, log, clock: this.clock, grace: 0 };
    const execution = startJob({ ...this.#job, identity: 'params', restartable: true, trial }, settings);
    void execution.finished.then(() => restores.forEach((restore) => restore()));
    return execution;
  }

  /** Lets as much time pass as the work needs. */
  until<T>(work: Promise<T>): Promise<T> {
    return this.clock instanceof VirtualClock ? this.clock.runUntil(work) : work;
  }

  add(list: readonly unknown[], source: string | undefined): void {
    const input = this.#inputs.get(this.#sourceId(source));
    if (!input)
      throw new RefusedError(
        'that source is read from its own place. To replace it, give it an input, even an empty one',
      );
    for (const message of list) input.push(message);
  }

  readonly outputOf = <Row>(sink: string): Row[] => {
    const ids = pickEndpoints(this.parts.sinks, sink, 'sink');
    if (ids.some((id) => this.#realSinks.has(id)))
      throw new RefusedError(`'${sink}' is one of the realSinks, so its output is in the place itself`);
    return this.#writtenBy(ids) as Row[];
  };

  close(): Promise<void> {
    return this.#store.close();
  }

  #sourceId(name: string | undefined): string {
    const { sources, outsideSources } = this.parts;
    if (name !== undefined) return pickEndpoints(sources, name, 'source')[0]!;
    if (outsideSources.length === 1) return outsideSources[0]!.id;
    throw new RefusedError(
      `the flow has several sources, so name each, as in input: { NAME: [...] }. It has ${listOf(sources)}`,
    );
  }

  #workFor({ work }: Step, path: string): Pick<StepWork, 'run'> {
    const { tasks = {}, realCommands = [] } = this.#options;
    if (Object.hasOwn(tasks, path)) return functionWork(tasks[path]!, true);
    const isLeftOut = work.kind === 'command' && !realCommands.includes(path);
    return isLeftOut ? functionWork(() => ({ exitCode: 0, stdout: '' }), true) : work;
  }

  /** What a source gives in place of its own messages: the test's input, or else what earlier steps have written there. */
  #listFor({ id, source }: Input, path: string): unknown[] | undefined {
    const key = pathOf(path, id);
    if (this.#inputs.has(key) || this.#realSources.has(key)) return this.#inputs.get(key);
    const writers = this.#capture.writersOf(source, path).map((sink) => sink.id);
    return writers.length > 0 ? this.#writtenBy(writers) : undefined;
  }

  #writtenBy(ids: readonly string[]): unknown[] {
    return this.output.filter((_, index) => ids.includes(this.#writers[index]!));
  }

  #replace(input: Input, key: string, list: unknown[] | undefined): Input {
    const { chunk } = this.#options;
    const { polling } = input;
    return {
      ...forgiving(input),
      ...(!this.#realSources.has(key) && { source: onlyLooking(input.source) }),
      ...(list && { source: copying(memorySource(list, this.parts.isOneSource ? 'input' : `input of ${key}`)) }),
      ...(chunk && (polling ? { polling: { ...polling, pageSize: chunk } } : { chunk })),
    };
  }
}

export function silentLog(): Logger {
  return Object.assign(createLogger({ write() {} }), { level: 'silent' });
}
