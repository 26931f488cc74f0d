import { workerData } from 'node:worker_threads';
import { decode, encode } from '../../core/codec.ts';
import { FatalError, messageOf, MillraceError, RefusedError } from '../../core/errors.ts';
import { type FlowPlan, isPartitioned, isPolling } from '../../core/plan.ts';
import type { FlowAddress } from '../../core/stage-work.ts';
import type { Job } from '../job.ts';
import { refuseUnpartitionable } from '../partitions/arrange.ts';
import { addressOf, addressStages, MOVE_THE_JOB } from '../stage-address.ts';
import { flowWork, refuseUnlessFlow } from './flow-work.ts';
import { Outline } from './outline.ts';
import { lockOption } from './step-options.ts';
import { type Earlier, isPlan, type Plan, type Step, type StepOutcome } from './plan.ts';

/** The name of the one step of a job that is one flow. */
export const WHOLE_JOB = '';

/** The outcome of a step that has ended, by its name. */
export type Outcomes = (step: string) => StepOutcome | undefined;

/** With the job's parameters, all that is needed to build a step's flow again. */
interface Place {
  scheduledAt: Date | undefined;
  step: string;
  outcomes: [string, StepOutcome][];
}

/** A module that runs its job when it is imported would do so again on each of a stage's threads, and on each of theirs. */
let mayBuild = !(workerData as { stageAddress?: unknown } | null | undefined)?.stageAddress;

/** What a job's `build` has made of one set of validated parameters. Whatever goes wrong in building is a refusal. */
export class JobPlan extends Outline {
  readonly job: Job;
  /** Set if the job is one flow. */
  readonly onlyFlow: FlowPlan | undefined;
  readonly isPolling: boolean;
  /** The flows that need no outcome to be built, by their steps. They are only to be looked at. */
  readonly previews = new Map<string, FlowPlan>();
  readonly params: unknown;
  readonly scheduledAt: Date | undefined;
  /** The locks that the whole job needs. */
  readonly locks: readonly string[];

  constructor(job: Job, params: unknown, scheduledAt?: Date) {
    if (!mayBuild) throw new RefusedError(`the module runs a job when it is imported. ${MOVE_THE_JOB}`);
    const built = building('build()', () => job.build({ params, scheduledAt }));
    const flow = isPlan(built) ? undefined : refuseUnlessFlow(built, 'build() must return', 'returned');
    super(flow ? { kind: 'step', name: WHOLE_JOB, work: flowWork(() => flow), settings: {} } : (built as Plan));
    this.job = job;
    this.onlyFlow = flow;
    this.isPolling = flow !== undefined && isPolling(flow);
    this.params = params;
    this.scheduledAt = scheduledAt;
    const { lock } = job;
    const names = typeof lock === 'function' ? building('lock()', () => lock({ params, scheduledAt })) : lock;
    this.locks = lockOption(names, 'job(): lock');
    if (!job.restartable && this.hasPause)
      throw new RefusedError('the plan has a pause, but a job with restartable: false could never go on from there');
    this.#preview();
  }

  /** What the part with this name may know. */
  earlierThan(name: string, outcomes: Outcomes): Earlier {
    const find = (step: Step | string): StepOutcome | undefined => {
      const wanted = nameOf(step);
      if (this.parts.get(wanted)?.kind === 'step' && this.comesBefore(wanted, name)) return outcomes(wanted);
      const why = this.parts.get(wanted)?.kind === 'step' ? "doesn't come before it" : 'is no step of the plan';
      throw new RefusedError(`'${name}' asks for the outcome of '${wanted}', which ${why}`);
    };
    const { trial } = this.job;
    return {
      hasRun: (step) => find(step) !== undefined,
      outcome<Value>(step: Step<Value> | string) {
        const outcome = find(step);
        trial?.beforeOutcome?.(nameOf(step));
        if (outcome) return outcome as StepOutcome<Value>;
        throw new FatalError(`'${nameOf(step)}' has no outcome, because it has not run. Ask hasRun() first`);
      },
    };
  }

  /** Builds a step's flow, as its module has it. */
  flowOf(name: string, outcomes: Outcomes): FlowPlan {
    const step = this.parts.get(name);
    if (step?.kind !== 'step' || !step.work.flow)
      throw new RefusedError(`the job has no flow named '${name}'. build() must give the same plan each time`);
    const flow = building(`step('${name}')`, () => step.work.flow!(this.earlierThan(name, outcomes)));
    if (name !== WHOLE_JOB && isPolling(flow))
      throw new RefusedError(`step('${name}') polls, and so would never end. Use read(), or make it a job of its own`);
    if (isPartitioned(flow)) refuseUnpartitionable(flow);
    addressStages(flow, this.job.home, () => this.addressOf(name, outcomes));
    return flow;
  }

  /** Where another thread finds a step's flow. It throws a `RefusedError` if none can. */
  addressOf(step: string, outcomes: Outcomes): FlowAddress {
    const earlier = this.steps.flatMap(({ name }): Place['outcomes'] => {
      const outcome = this.comesBefore(name, step) ? outcomes(name) : undefined;
      return outcome ? [[name, outcome]] : [];
    });
    const place: Place = { scheduledAt: this.scheduledAt, step, outcomes: earlier };
    return addressOf(this.job, this.params, encode(place));
  }

  #preview(): void {
    const owners = new Map<FlowPlan, string>();
    for (const { name, work, settings } of this.steps) {
      const flow = work.flow && withNoOutcomes((outcomes) => this.flowOf(name, outcomes));
      if (!flow) continue;
      if (owners.has(flow))
        throw new RefusedError(`'${owners.get(flow)}' and '${name}' have the same flow. Build one for each step`);
      if (settings.always) refuseUnrepeatable(name, flow);
      owners.set(flow, name);
      this.previews.set(name, flow);
    }
  }
}

/** Otherwise this would show only at a restart, when it is least welcome. */
function refuseUnrepeatable(name: string, { lanes }: FlowPlan): void {
  const sink = lanes.find(({ output }) => output?.sink.toReplace)?.output!.sink;
  if (sink)
    throw new RefusedError(
      `step('${name}') has always: true, so a restart would write ${sink.identity} again. Give that sink ${sink.toReplace}`,
    );
}

/** What `make` gives before anything has run, or undefined if it asks for an outcome. */
export function withNoOutcomes<T>(make: (outcomes: Outcomes) => T): T | undefined {
  let hasAsked = false;
  try {
    const made = make(() => {
      hasAsked = true;
      throw new FatalError('the plan has not run yet');
    });
    return hasAsked ? undefined : made;
  } catch (error) {
    if (hasAsked) return undefined;
    throw error;
  }
}

/** The one way to build a flow on a thread. `place` is that of its address. */
export function planOnThread(job: Job, params: unknown, place?: string): FlowPlan {
  const { scheduledAt, step = WHOLE_JOB, outcomes } = (place ? decode(place) : {}) as Partial<Place>;
  const known = new Map(outcomes);
  const before = mayBuild;
  mayBuild = true;
  try {
    return new JobPlan(job, params, scheduledAt).flowOf(step, (name) => known.get(name));
  } finally {
    mayBuild = before;
  }
}

function nameOf(step: Step | string): string {
  return typeof step === 'string' ? step : step?.name;
}

export function building<T>(what: string, build: () => T): T {
  try {
    return build();
  } catch (error) {
    throw new RefusedError(
      error instanceof MillraceError ? error.message : `${what} failed: ${messageOf(error)}${thrownAt(error)}`,
      { cause: error },
    );
  }
}

function thrownAt(error: unknown): string {
  const place = error instanceof Error ? /^\s+at .*?([^\s(]+:\d+):\d+\)?$/m.exec(error.stack ?? '')?.[1] : undefined;
  return place ? ` (at ${place})` : '';
}
