import type { ChannelContext } from '../core/channel.ts';
import { abortable, realDate } from '../core/clock.ts';
import { FatalError, kindOf } from '../core/errors.ts';
import { extend } from '../core/extend.ts';
import type { ErrorReport } from '../core/fault.ts';
import { inputsOf } from '../core/plan.ts';
import { interruptionChanges, stepChange } from './execution-record.ts';
import type { Execution, ExecutionOptions } from './execution.ts';
import type { Recorder } from './history/recorder.ts';
import { type Instance, instanceChange, replacementChanges, unitOf } from './instance.ts';
import type { Job } from './job.ts';
import type { GivenParams } from './params.ts';
import { runChild } from './plan/child-run.ts';
import { markOf } from './plan/inputs.ts';
import { type JobPlan, WHOLE_JOB } from './plan/job-plan.ts';
import { Journal } from './plan/journal.ts';
import { withLocks } from './plan/locks.ts';
import {
  loadPartStates,
  newState,
  type PartState,
  type PartStates,
  stateChange,
  unitOfStep,
} from './plan/part-state.ts';
import type { PlanContext } from './plan/plan-context.ts';
import { type PartFailure, PlanRun } from './plan/plan-run.ts';
import type { Host } from './plan/run-flow.ts';
import type { Progress } from './plan/step-work.ts';
import { isTracelessAtFirst } from './plan/traceless.ts';
import { noProgress, noTally, type Outcome, type StepSummary, sumTallies, type Tally } from './summary.ts';

export interface InstanceRunSettings {
  host: Host;
  plan: JobPlan;
  chosen: Instance;
  /** The subject's latest instance until now. */
  latest: Instance | undefined;
  options: ExecutionOptions & { params: GivenParams };
  recorder: Recorder;
  /** Starts another job on the same store. */
  launch: (job: Job, options: ExecutionOptions) => Execution;
  onLost: (error: unknown) => void;
  /** History has the execution. */
  onRecorded: () => void;
}

export interface PlanEnd {
  /** Unset if it has stopped or failed. */
  ending: 'completed' | 'drained' | undefined;
  failures: PartFailure[];
}

/** An execution's work on an instance that hasn't completed: `open`, `run`, and then `close`. */
export class InstanceRun {
  isRecorded: boolean = false;
  pausedAt: string | undefined;
  readonly #settings: InstanceRunSettings;
  readonly #instance: Instance;
  readonly #journal: Journal;
  /** A power cut that takes back such a start leaves all as if the job had never been launched. */
  #mayLoseOpening: boolean;
  #states: PartStates = new Map();
  #plan: PlanRun | undefined;
  #waitingFor: string | undefined;

  constructor(settings: InstanceRunSettings) {
    const { host, plan, chosen, latest, recorder, options } = settings;
    const { store, outages, owner } = host;
    this.#settings = settings;
    this.#instance = extend(chosen, {
      lastExecution: recorder.id,
      ...(!plan.onlyFlow && { steps: plan.steps.map(({ name }) => name) }),
      ...(options.parent && { startedBy: options.parent.step }),
    });
    this.#mayLoseOpening = !latest && isTracelessAtFirst(plan);
    this.#journal = new Journal(async (changes, until) => {
      const isFleeting = this.#mayLoseOpening && !this.isRecorded;
      await outages.outlast(() => store.lanes.commit(owner, { changes, isFleeting }), until);
      if (!this.isRecorded) settings.onRecorded();
      this.isRecorded = true;
    });
  }

  progress(): Progress {
    const progress = this.#plan?.progress() ?? noProgress();
    return { ...progress, waitingFor: this.#waitingFor ?? progress.waitingFor };
  }

  /** What this execution has committed. */
  tally(): Tally {
    return this.#plan?.tally() ?? noTally();
  }

  steps(): StepSummary[] {
    return this.#plan?.summaries().filter(({ name }) => name !== WHOLE_JOB) ?? [];
  }

  totals(): Tally {
    return sumTallies([...this.#states].map(([name, { totals }]) => [name, totals]));
  }

  /** If it throws, nothing has been stored. Otherwise the opening shares a commit with the start of the first step. */
  async open(context: ChannelContext): Promise<void> {
    const { host, plan, chosen, latest, recorder, options } = this.#settings;
    const { store, outages, stopping } = host;
    if (chosen.lastExecution !== undefined) {
      const states = (this.#states = await outages.outlast(() => loadPartStates(store.state, chosen.id), stopping));
      // A test has replaced the channels that these checks would ask.
      if (chosen.steps && !plan.job.trial) {
        const { checkResumable } = await import('./plan/resume-checks.ts');
        const check = (): Promise<void> => checkResumable(plan, unitOf(chosen), states, chosen.steps!, context);
        await outages.outlast(() => abortable(check(), stopping), stopping);
      }
    }
    const { params, scheduledAt, drain, parent } = options;
    this.#journal.add([
      ...(await outages.outlast(() => interruptionChanges(store.state, latest?.lastExecution), stopping)),
      ...replacementChanges(latest),
      instanceChange(this.#instance),
      ...recorder.opening({
        store,
        ...unitOf(chosen),
        module: plan.job.module,
        params,
        scheduledAt,
        drain,
        startedBy: parent?.step,
      }),
    ]);
    host.log.info({ instance: chosen.id, execution: recorder.id }, chosen.lastExecution ? 'resuming' : 'starting');
  }

  async run(): Promise<PlanEnd> {
    const { host, plan, options, onLost } = this.#settings;
    const onWait = (reason: string | undefined): Promise<void> => {
      this.#waitingFor = reason;
      return this.#journal.flush(host.stopping);
    };
    const locking = { held: options.parent?.locks ?? new Set<string>(), wait: plan.job.lockWait, onWait, onLost };
    try {
      return await withLocks(host, plan.locks, locking, async (locks) => {
        const run = (this.#plan = new PlanRun(this.#contextWith(locks)));
        if (!(await run.run())) return { ending: undefined, failures: run.failures };
        if (!plan.isPolling || this.#states.get(WHOLE_JOB)!.status === 'completed')
          return { ending: 'completed', failures: [] };
        this.#refuseDeadLetters();
        return { ending: 'drained', failures: [] };
      });
    } catch (error) {
      return { ending: undefined, failures: kindOf(error) === 'interrupted' ? [] : [{ name: WHOLE_JOB, error }] };
    } finally {
      this.#waitingFor = undefined;
    }
  }

  /** Stores the end, with that of the last step. */
  async close(status: Outcome, error: ErrorReport | undefined): Promise<void> {
    const { host, plan, latest, recorder } = this.#settings;
    this.#mayLoseOpening = false;
    const endedAt = realDate(host.clock);
    const totals = this.totals();
    let instance = this.#instance;
    if (status === 'completed') {
      const completed = { at: endedAt, ...markOf(plan, this.#states), totals: { ...totals, stages: {} } };
      instance = extend(instance, { completed });
      delete instance.steps;
    }
    const pausedAt = status === 'stopped' && !host.stopping.aborted ? this.#plan?.pauses[0] : undefined;
    if (pausedAt)
      for (const name of this.#plan!.pauses) this.#save({ ...newState(name, 'pause'), status: 'completed' });
    this.pausedAt = pausedAt;
    // A new instance that was refused before it did anything must not cost the job the one that it had.
    const isIdle = totals.written === 0 && [...this.#states.values()].every(({ kind }) => kind === 'flow');
    const isStillborn = latest && latest.id !== instance.id && status === 'refused' && isIdle;
    this.#journal.add([
      instanceChange(isStillborn ? latest : instance),
      ...(await recorder.closing({ status, endedAt, totals, error, ...(pausedAt && { pausedAt }) })),
    ]);
    await this.#journal.flush(host.signal);
  }

  #contextWith(locks: ReadonlySet<string>): PlanContext {
    const { host, plan, recorder, options, launch, onLost } = this.#settings;
    return {
      host,
      plan,
      locks,
      onLost,
      instance: unitOf(this.#instance),
      execution: recorder.id,
      collectPostedLogs: () => recorder.collectPosted(),
      journal: this.#journal,
      states: this.#states,
      save: (state) => this.#save(state),
      report: (step, state, startedAt) => this.#report(step, state, startedAt),
      runJob: (job, params, step) =>
        runChild({
          job,
          params,
          step,
          launch,
          options,
          trial: plan.job.trial,
          isAnew: this.#instance.isAnew ?? false,
        }),
    };
  }

  #save(state: PartState): void {
    this.#states.set(state.name, state);
    const { plan } = this.#settings;
    // The instance says all that matters of a job that is one flow, but for its starts.
    if (plan.onlyFlow && plan.job.stepDefaults.startLimit === undefined) return;
    this.#journal.add([stateChange(this.#instance.id, state)]);
  }

  #report({ name, kind, status, passedOver, choice, error }: StepSummary, state: PartState, startedAt: Date): void {
    if (name === WHOLE_JOB) return;
    const end =
      status === 'running' ? {} : { endedAt: realDate(this.#settings.host.clock), totals: state.totals, error };
    const { instance: work } = unitOfStep(unitOf(this.#instance), state);
    const record = { name, kind, status: passedOver ? ('passed-over' as const) : status, startedAt, work, ...end };
    this.#journal.add([
      stepChange(this.#settings.recorder.id, { ...record, ...(choice !== undefined && { description: choice }) }),
    ]);
  }

  #refuseDeadLetters(): void {
    const { job, onlyFlow } = this.#settings.plan;
    // A service goes on past bad records, so its trial does too.
    if (job.trial) return;
    const skipLimit = inputsOf(onlyFlow!).reduce((sum, input) => sum + input.skipLimit, 0);
    const { deadLetters } = this.progress();
    if (deadLetters <= skipLimit) return;
    const made = deadLetters === 1 ? 'a dead letter' : `${deadLetters} dead letters`;
    throw new FatalError(
      `the backlog is drained, but it made ${made}, and skip allows ${skipLimit}. See them with: millrace dead-letters ${job.name}`,
    );
  }
}
