import type { Sink } from '../../core/channel.ts';
import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import { isJob } from '../job.ts';
import { type CommandOptions, commandOptions, type CommandResult, commandWork } from './command-work.ts';
import { functionWork } from './function-work.ts';
import { isFlow, type Step, type TaskContext } from './plan.ts';
import { statementWork } from './statement-work.ts';
import { type StepOptions, stepOptions } from './step-options.ts';
import { defineStep, fieldsOption, type FromEarlier } from './step.ts';

export interface FunctionOptions<Value> extends StepOptions<Value> {
  /** Says that the function changes nothing, so that a dry run may call it. */
  readOnly?: boolean;
}

export interface StatementOptions<Values> extends StepOptions<undefined> {
  /** What each `:name` in the statement stands for. */
  values?: FromEarlier<Values>;
}

/** A task that may fail without ending the job may have no value. */
type Handled = Required<Pick<StepOptions, 'onFailure'>>;

type TaskFunction<Value> = (context: TaskContext) => Value | PromiseLike<Value>;

const functionOptions = option.object({ ...stepOptions, readOnly: option.withDefault(option.boolean, false) });
const statementOptions = option.object({ ...stepOptions, values: fieldsOption });
const programOptions = option.object({ ...stepOptions, ...commandOptions });

/** A step that calls a function, at least once. What it returns is stored, for later steps. */
export function task<const Value>(
  name: string,
  run: TaskFunction<Value>,
  options: FunctionOptions<NoInfer<Value>> & Handled,
): Step<Value | undefined>;
export function task<const Value>(
  name: string,
  run: TaskFunction<Value>,
  options?: FunctionOptions<NoInfer<Value>>,
): Step<Value>;
/** A step that runs `sql(url).statement(text)`, exactly once. */
export function task<Values>(
  name: string,
  statement: { readonly asTask: Sink<Values, void> },
  options?: StatementOptions<NoInfer<Values>>,
): Step<undefined>;
/** A step that runs a program with its arguments, at least once, and with no shell between them. */
export function task(
  name: string,
  command: readonly string[],
  options: CommandOptions & StepOptions<CommandResult> & Handled,
): Step<CommandResult | undefined>;
export function task(
  name: string,
  command: readonly string[],
  options?: CommandOptions & StepOptions<CommandResult>,
): Step<CommandResult>;
export function task(name: string, what: unknown, options?: unknown): Step {
  const label = `task('${option.name(name, 'the first argument of task()')}')`;
  if (typeof what === 'function') {
    const { readOnly, ...settings } = functionOptions(options, label);
    return defineStep(name, functionWork(what as TaskFunction<unknown>, readOnly), settings);
  }
  if (Array.isArray(what)) {
    const { args, cwd, env, okCodes, ...settings } = programOptions(options, label);
    return defineStep(name, commandWork(what, { args, cwd, env, okCodes }, label), settings);
  }
  if (typeof what === 'object' && what !== null && 'asTask' in what) {
    const { values, ...settings } = statementOptions(options, label);
    return defineStep(name, statementWork(what.asTask as Sink<unknown>, values), settings);
  }
  const channel = (what as Partial<Sink<unknown>> | null | undefined)?.identity;
  const found =
    isFlow(what) || isJob(what) ? `a ${isFlow(what) ? 'flow' : 'job'}. Use step()` : (channel ?? show(what));
  throw new RefusedError(
    `${label} needs a function, sql(url).statement(text), or a command as a list such as ['gzip', file], but it has ${found}`,
  );
}
