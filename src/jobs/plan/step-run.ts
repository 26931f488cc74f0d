import { realDate } from '../../core/clock.ts';
import { formatDuration } from '../../core/duration.ts';
import { FatalError, kindOf, RefusedError } from '../../core/errors.ts';
import { extend } from '../../core/extend.ts';
import { type ErrorReport, reportOf } from '../../core/fault.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { observeStep } from '../../telemetry/observe.ts';
import { Stopper } from '../stopper.ts';
import { noTally, type StepSummary, sumTallies } from '../summary.ts';
import { resultsElsewhere } from '../route-results.ts';
import { versionOf } from '../version.ts';
import { callUser } from './call-user.ts';
import { JobPlan } from './job-plan.ts';
import { withLocks } from './locks.ts';
import { newState, outcomeOf, type PartState, unitOfStep } from './part-state.ts';
import type { PlanContext } from './plan-context.ts';
import type { Step, StepOutcome, StepSettings } from './plan.ts';
import { type Host, meterOf, runFlow } from './run-flow.ts';
import type { Meter, Progress, StepContext, StepResult } from './step-work.ts';
import { createTaskContext } from './task-context.ts';
import { watchFiles } from './watch-files.ts';

export type StepEnd = { status: 'completed' | 'stopped' } | { status: 'failed'; error: unknown; isHandled: boolean };

/** One start of a step, with its limits, locks and hooks. */
export class StepRun {
  readonly #run: PlanContext;
  readonly #step: Step;
  readonly #settings: StepSettings;
  /** Only a timeout stops a step by itself. */
  readonly #stopper: Stopper | undefined;
  readonly #host: Host;
  readonly #meters: Meter[] = [];
  readonly #startedAt: Date;
  #state: PartState;
  #waitingFor: string | undefined;
  #timeout: FatalError | undefined;
  #ended: StepSummary | undefined;

  constructor(run: PlanContext, step: Step) {
    const { name, work, settings } = step;
    const before = run.states.get(name);
    const own = Object.entries(settings).filter(([, value]) => value !== undefined);
    this.#run = run;
    this.#step = step;
    this.#startedAt = realDate(run.host.clock);
    this.#settings = { ...run.plan.job.stepDefaults, ...Object.fromEntries(own) };
    this.#state = before?.status === 'begun' ? before : newState(name, work.kind, before ? before.round + 1 : 0);
    this.#stopper = this.#settings.timeout === undefined ? undefined : new Stopper(run.host);
    const { stopping, signal } = this.#stopper ?? run.host;
    const shownAs = { execution: run.execution, ...(name && { step: name }) };
    const log = name ? run.host.log.child({ step: name }) : run.host.log;
    this.#host = extend(run.host, { log, shownAs, stopping, signal });
  }

  progress(): Progress {
    const all = this.#meters.map((meter) => meter.progress());
    const mean = (fractions: number[]): number => fractions.reduce((sum, each) => sum + each, 0) / (all.length || 1);
    const isSized = all.length > 0 && all.every(({ fraction }) => fraction !== undefined);
    return {
      fraction: isSized ? mean(all.map(({ fraction }) => fraction!)) : undefined,
      fractionAtStart: mean(all.map(({ fractionAtStart }) => fractionAtStart)),
      queues: all.flatMap(({ queues }) => queues),
      waitingFor: this.#waitingFor ?? all.find(({ waitingFor }) => waitingFor)?.waitingFor,
      ...sumTallies(all.map((each) => ['', each])),
    };
  }

  summary(): StepSummary {
    if (this.#ended) return this.#ended;
    const { name, kind } = this.#state;
    const durationMs = realDate(this.#host.clock).getTime() - this.#startedAt.getTime();
    const counts = sumTallies(this.#meters.map((meter) => ['', meter.progress()]));
    return { name, kind, status: 'running', passedOver: false, durationMs, ...counts };
  }

  /** Never rejects. What it has found is in the journal, but not yet durable. */
  async run(): Promise<StepEnd> {
    const { plan, journal, locks } = this.#run;
    const settings = {
      held: locks,
      wait: plan.job.lockWait,
      onLost: (error: unknown) => this.#run.onLost(error),
      onWait: (reason: string | undefined) => {
        this.#waitingFor = reason;
        return journal.flush(this.#host.stopping);
      },
    };
    try {
      this.#refuseOverLimit();
      return await withLocks(this.#host, this.#settings.lock ?? [], settings, async (held) => {
        await this.#begin();
        const attempt = (): Promise<StepEnd> => this.#attempt(held);
        return plan.onlyFlow || plan.job.trial
          ? attempt()
          : observeStep({ job: plan.job.name, step: this.#step.name }, attempt);
      });
    } catch (error) {
      // The step has not run, so there is nothing for its handler to make up for.
      return this.#end(
        kindOf(error) === 'interrupted' ? { status: 'stopped' } : { status: 'failed', error, isHandled: false },
      );
    } finally {
      this.#stopper?.dispose();
    }
  }

  #refuseOverLimit(): void {
    const { startLimit = Infinity } = this.#settings;
    const { starts } = this.#state;
    // A test crashes a job as often as it likes.
    if (starts < startLimit || this.#run.plan.job.trial) return;
    throw new RefusedError(
      `it has been started ${starts === 1 ? 'once' : `${starts} times`}, which is its startLimit. Raise that to resume, or pass --new-instance to start over`,
    );
  }

  /** The start is stored before any work, so that a crash counts against the limit, and all that came before is final. */
  async #begin(): Promise<void> {
    const before = this.#state;
    this.#save({ starts: before.starts + 1, error: undefined });
    this.#run.report(this.summary(), this.#state, this.#startedAt);
    await this.#run.journal.flush(this.#host.stopping).catch((error: unknown) => {
      this.#save(before);
      throw error;
    });
    if (this.#step.name) this.#host.log.info(`${before.starts > 0 ? 'resuming' : 'starting'} step ${this.#step.name}`);
  }

  async #attempt(locks: ReadonlySet<string>): Promise<StepEnd> {
    const { timeout, before, after, onFailure } = this.#settings;
    const context = this.#createContext(locks);
    const cancel = timeout === undefined ? undefined : this.#host.clock.setTimer(timeout, () => this.#timeOut(timeout));
    let result: StepResult | undefined;
    let failure: { error: unknown } | undefined;
    try {
      if (before) await this.#hook('before', this.#host, context, before);
      result = await this.#work(context);
    } catch (error) {
      failure = { error: kindOf(error) === 'interrupted' ? (this.#timeout ?? error) : error };
    }
    cancel?.();
    if (this.#meters.length > 0) this.#save({ totals: sumTallies(this.#meters.map((each) => ['', each.totals()])) });

    if (after && (!failure || isOwnFailure(failure.error))) {
      const outcome: StepOutcome = failure
        ? { status: 'failed', ...this.#state.totals, value: undefined, error: reportOf(failure.error) }
        : { status: 'completed', ...this.#state.totals, value: result!.value };
      // After a timeout the step's own signals have fired.
      await this.#hook('after', { ...this.#run.host, log: this.#host.log }, context, (given) =>
        after(outcome, given),
      ).catch((error: unknown) => {
        if (failure) this.#host.log.error({ error }, 'the after hook has failed too');
        failure ??= { error };
      });
    }

    if (!failure) {
      // A polling job that has drained goes on from there.
      if (result!.ending !== 'drained')
        this.#save({ status: 'completed', value: result!.value, fingerprints: result!.fingerprints });
      return this.#end({ status: 'completed' });
    }
    const { error } = failure;
    if (kindOf(error) === 'interrupted') {
      this.#save({ starts: this.#state.starts - 1 });
      return this.#end({ status: 'stopped' });
    }
    const isHandled = onFailure !== undefined && isOwnFailure(error);
    this.#save({ status: isHandled ? 'handled' : 'begun', error: reportOf(error) });
    return this.#end({ status: 'failed', error, isHandled });
  }

  async #work(context: StepContext): Promise<StepResult> {
    const { plan } = this.#run;
    const { name, work } = this.#step;
    if (plan.job.trial?.run) return plan.job.trial.run(this.#step, context, name);
    if (!work.hasEffects) return work.run(context);
    const touched = watchFiles(plan);
    try {
      return await work.run(context);
    } finally {
      this.#save({ touched: [...new Set([...(this.#state.touched ?? []), ...touched()])] });
    }
  }

  async #hook(
    what: 'before' | 'after',
    host: Host,
    context: StepContext,
    hook: NonNullable<StepSettings['before']>,
  ): Promise<void> {
    const { trial } = this.#run.plan.job;
    const call = (): Promise<unknown> => callUser(host, context, hook);
    await (trial?.call ? trial.call(what, this.#step.name, call) : call());
  }

  #timeOut(timeout: number): void {
    if (this.#run.host.stopping.aborted) return;
    this.#timeout = new FatalError(`it has run for ${formatDuration(timeout)}, which is its timeout`);
    this.#stopper!.stop(0);
  }

  #createContext(locks: ReadonlySet<string>): StepContext {
    const { plan, states, instance, journal } = this.#run;
    const host = this.#host;
    const { name } = this.#step;
    const outcomes = (step: string): StepOutcome | undefined => outcomeOf(states.get(step));
    const flowIn = (built: JobPlan): FlowPlan => {
      const flow = built.flowOf(name, outcomes);
      return plan.job.trial?.rewrite(flow, name) ?? flow;
    };
    const context: StepContext = {
      host,
      ...createTaskContext(this.#run, this.#state, host),
      unit: unitOfStep(instance, this.#state),
      isTrial: plan.job.trial !== undefined,
      flow: () => flowIn(plan),
      freshFlow: () => flowIn(new JobPlan(plan.job, plan.params, plan.scheduledAt)),
      address: () => plan.addressOf(name, outcomes),
      offer: async (count) => {
        if (!plan.job.placement) return undefined;
        this.#run.collectPostedLogs();
        return plan.job.placement.offer({
          job: plan.job.name,
          execution: this.#run.execution,
          step: name,
          version: versionOf([context.freshFlow()], resultsElsewhere(host.store)),
          count,
          label: this.#settings.label,
        });
      },
      runFlow: (unit, flow, changed) =>
        runFlow(changed ? { ...host, ...changed } : host, unit, flow, (run) => context.measure(meterOf(run))),
      measure: (meter) => void this.#meters.push(meter),
      commit(changes) {
        journal.add(changes);
        return journal.flush(host.signal);
      },
      runJob: (job, params) => {
        const running = this.#run.runJob({ ...job, placement: plan.job.placement }, params, {
          name,
          context,
          locks,
          isRepeated: this.#state.round > 0,
        });
        context.measure(running);
        return running.ended;
      },
    };
    return context;
  }

  #save(changed: Partial<PartState>): void {
    this.#state = extend(this.#state, changed);
    this.#run.save(this.#state);
  }

  #end(end: StepEnd): StepEnd {
    const error: ErrorReport | undefined = end.status === 'failed' ? reportOf(end.error) : undefined;
    const isHandled = end.status === 'failed' && end.isHandled;
    this.#waitingFor = undefined;
    this.#ended = {
      ...this.summary(),
      status: end.status,
      ...(isHandled && { handled: true }),
      ...(error && { error }),
    };
    this.#run.report(this.#ended, this.#state, this.#startedAt);
    const { name } = this.#step;
    if (name && error) this.#host.log[isHandled ? 'warn' : 'error'](`step ${name} has failed: ${error.message}`);
    else if (name) this.#host.log.info(`step ${name} has ${end.status}`);
    return end;
  }
}

/** A stop, a refusal and a takeover say nothing about the step's work, so no hook or handler hears of them. */
function isOwnFailure(error: unknown): boolean {
  const kind = kindOf(error);
  return kind !== 'interrupted' && kind !== 'refused' && kind !== 'elsewhere';
}

/** What history and a summary say of a part that has no work of its own, or was passed over. */
export function summaryOfState({ name, kind, status, choice, error }: PartState, passedOver: boolean): StepSummary {
  return {
    name,
    kind,
    status: status === 'completed' ? status : 'failed',
    passedOver,
    durationMs: 0,
    ...noTally(),
    ...(status === 'handled' && { handled: true }),
    ...(choice !== undefined && { choice }),
    ...(error && { error }),
  };
}
