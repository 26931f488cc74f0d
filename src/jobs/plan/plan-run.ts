import { realDate } from '../../core/clock.ts';
import { FatalError, kindOf, RefusedError } from '../../core/errors.ts';
import { reportOf } from '../../core/fault.ts';
import { show } from '../../core/show.ts';
import { type StepSummary, sumTallies, type Tally } from '../summary.ts';
import { callUser } from './call-user.ts';
import { isChoice, targetFor } from './compose.ts';
import { newState, type PartState } from './part-state.ts';
import { labelsFor } from './placement.ts';
import type { PlanContext } from './plan-context.ts';
import type { Branch, Pause, Plan, Step } from './plan.ts';
import { StepRun, summaryOfState } from './step-run.ts';
import { NO_CHOICE, type Progress } from './step-work.ts';
import { createTaskContext } from './task-context.ts';

/** A failure that has ended a part of the plan. */
export interface PartFailure {
  name: string;
  error: unknown;
}

/** Walks a plan, and passes over what earlier executions have done. */
export class PlanRun {
  /** In the order in which they happened. */
  readonly failures: PartFailure[] = [];
  /** The pauses that it has reached. They are used up only with the execution's end, so that no crash runs through one. */
  readonly pauses: string[] = [];
  readonly #run: PlanContext;
  readonly #reached: (StepRun | StepSummary)[] = [];

  constructor(run: PlanContext) {
    this.#run = run;
  }

  /** Resolves with whether the plan has reached its end. */
  run(): Promise<boolean> {
    return this.#walk(this.#run.plan.root);
  }

  summaries(): StepSummary[] {
    return this.#reached.map((each) => (each instanceof StepRun ? each.summary() : each));
  }

  /** What this execution has committed. */
  tally(): Tally {
    return sumTallies(this.summaries().map((each) => [each.name, each]));
  }

  /** The fraction is that of the steps that are running. */
  progress(): Progress {
    const { onlyFlow } = this.#run.plan;
    const steps = this.#reached.filter((each) => each instanceof StepRun).map((run) => ({ run, ...run.summary() }));
    const running = steps
      .filter(({ status }) => onlyFlow || status === 'running')
      .map(({ name, run }) => ({ name, ...run.progress() }));
    const sized = running.filter(({ fraction }) => fraction !== undefined);
    const mean = (field: 'fraction' | 'fractionAtStart'): number =>
      sized.reduce((sum, each) => sum + each[field]!, 0) / sized.length;
    return {
      fraction: sized.length > 0 ? mean('fraction') : undefined,
      fractionAtStart: sized.length > 0 ? mean('fractionAtStart') : 0,
      queues: running.flatMap(({ name, queues }) =>
        queues.map((queue) => (name ? { ...queue, name: `${name}/${queue.name}` } : queue)),
      ),
      waitingFor: running.find(({ waitingFor }) => waitingFor)?.waitingFor,
      ...this.tally(),
    };
  }

  async #walk(plan: Plan): Promise<boolean> {
    if (plan.kind === 'step') return this.#step(plan);
    if (plan.kind === 'branch') return this.#branch(plan);
    if (plan.kind === 'pause') return this.#pause(plan);
    if (plan.kind === 'parallel') return this.#parallel(plan.parts);
    for (const part of plan.parts) if (!(await this.#walk(part))) return false;
    return true;
  }

  async #parallel(parts: readonly Plan[]): Promise<boolean> {
    const { journal, host } = this.#run;
    let running = parts.length;
    const ends = parts.map(async (part) => {
      const isDone = await this.#walk(part);
      // The others may take hours. If this fails, so will the commit that follows them.
      if (--running > 0) await journal.flush(host.signal).catch(() => {});
      return isDone;
    });
    return (await Promise.all(ends)).every(Boolean);
  }

  async #step(step: Step): Promise<boolean> {
    const { always, onFailure = { kind: 'sequence', parts: [] } } = step.settings;
    const state = this.#run.states.get(step.name);
    if (state && state.status !== 'begun' && !always) {
      this.#note(state, true);
      return state.status === 'completed' || this.#walk(onFailure);
    }
    if (this.#run.host.stopping.aborted) return false;
    const { plan } = this.#run;
    if (plan.job.placement?.admits(labelsFor(plan, step)) === false) return false;
    const run = new StepRun(this.#run, step);
    this.#reached.push(run);
    const end = await run.run();
    if (end.status !== 'failed') return end.status === 'completed';
    return end.isHandled ? this.#walk(onFailure) : this.#fail(step.name, end.error);
  }

  async #branch(branch: Branch): Promise<boolean> {
    const { name, targets } = branch;
    let state = this.#run.states.get(name);
    if (state) this.#note(state, true);
    else {
      if (this.#run.host.stopping.aborted) return false;
      state = newState(name, 'branch');
      try {
        const choice = await this.#decide(branch, state);
        if (choice === NO_CHOICE) return true;
        state = { ...state, status: 'completed', choice };
      } catch (error) {
        if (kindOf(error) === 'interrupted') return false;
        this.#note({ ...state, error: reportOf(error) }, false);
        return this.#fail(name, error);
      }
      this.#run.save(state);
      this.#note(state, false);
      this.#run.host.log.info({ step: name }, `branch ${name} takes '${state.choice}'`);
    }
    if (Object.hasOwn(targets, state.choice!)) return this.#walk(targets[state.choice!]!);
    return this.#fail(
      name,
      new RefusedError(
        `it has taken '${state.choice}', but no longer has that target. Put it back to resume, or pass --new-instance to start over`,
      ),
    );
  }

  async #decide(branch: Branch, state: PartState): Promise<string | typeof NO_CHOICE> {
    const { name, on, targets } = branch;
    const host = { ...this.#run.host, log: this.#run.host.log.child({ step: name }) };
    const context = createTaskContext(this.#run, { ...state, starts: 1 }, host);
    let hasFailed = false;
    const decide = (): unknown => {
      if (typeof on === 'function') return callUser(host, context, on);
      const { status, value } = context.outcome(on);
      hasFailed = status === 'failed';
      return !hasFailed && isChoice(value) ? value : status;
    };
    const { trial } = this.#run.plan.job;
    const choice = await (trial?.call ? trial.call('decider', name, decide) : decide());
    if (choice === NO_CHOICE) return NO_CHOICE;
    const key = isChoice(choice) ? targetFor(branch, String(choice), hasFailed) : undefined;
    if (key !== undefined) return key;
    throw new FatalError(`it has no target for ${show(choice)}. Its targets are ${Object.keys(targets).join(', ')}`);
  }

  #pause({ name }: Pause): boolean {
    if (this.#run.states.has(name) || this.#run.plan.job.trial) return true;
    // A stop must not use the pause up, or the next launch would run through it unasked.
    if (this.#run.host.stopping.aborted) return false;
    this.pauses.push(name);
    return false;
  }

  #note(state: PartState, passedOver: boolean): void {
    const summary = summaryOfState(state, passedOver);
    this.#reached.push(summary);
    this.#run.report(summary, state, realDate(this.#run.host.clock));
  }

  #fail(name: string, error: unknown): false {
    this.failures.push({ name, error });
    if (kindOf(error) === 'elsewhere') this.#run.onLost(error);
    return false;
  }
}
