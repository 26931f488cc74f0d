import type { Duration } from '../../core/duration.ts';
import { type Option, option } from '../../core/options.ts';
import { planOption } from './compose.ts';
import type { Plan, StepOutcome, StepSettings, TaskContext } from './plan.ts';

/** What a job can set for all of its steps. */
export interface StepDefaults<Value = unknown> {
  /** How often the step may be started for one instance. A start that ends in a stop doesn't count. */
  startLimit?: number;
  /** How long one start may take. The step then fails. */
  timeout?: Duration;
  /** In a service, only workers that have this label run it. */
  label?: string;
  /** Called at each start. If it throws, the step fails. */
  before?: (context: TaskContext) => unknown;
  /** Called when the work has completed or failed, before that is stored. If it throws, the step fails. */
  after?: (result: StepOutcome<Value | undefined>, context: TaskContext) => unknown;
}

export interface StepOptions<Value = unknown> extends StepDefaults<Value> {
  /** Runs again from its beginning whenever the job is resumed, although it has completed. */
  always?: boolean;
  /** Names what no other job or step may have while this one runs. */
  lock?: string | readonly string[];
  /** What to run if the step fails. The job then goes on, and never tries the step again. */
  onFailure?: Plan | 'continue';
}

export const lockOption: Option<string[]> = (value, label) =>
  Array.isArray(value) ? option.listOf(option.name)(value, label) : [option.name(value, label)];

const defaults = {
  startLimit: option.optional(option.wholeNumber(1)),
  timeout: option.optional(option.positiveDuration),
  label: option.optional(option.name),
  before: option.optional(option.function) as Option<StepSettings['before']>,
  after: option.optional(option.function) as Option<StepSettings['after']>,
};

export const stepDefaultsOption: Option<StepSettings> = option.object(defaults);

/** Spread them among the options of a kind of step. */
export const stepOptions = {
  ...defaults,
  always: option.optional(option.boolean),
  lock: option.optional(lockOption),
  onFailure: option.optional((value, label): Plan =>
    value === 'continue' ? { kind: 'sequence', parts: [] } : planOption(value, label),
  ),
};
