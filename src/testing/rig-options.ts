import type { Logger } from 'pino';
import type { Clock } from '../core/clock.ts';
import { option } from '../core/options.ts';
import type { GivenParams } from '../jobs/params.ts';
import type { TaskContext } from '../jobs/plan/plan.ts';
import { paramsOption } from '../jobs/run-job.ts';
import { clockOption } from './test-clock.ts';

export interface RigOptions {
  /** Messages in place of the flow's source, or for each of several by its name. A source that gets none is read as in a dry run. */
  input?: readonly unknown[] | Readonly<Record<string, readonly unknown[]>>;
  params?: GivenParams;
  /** What `env()` gives. The process's own variables are left as they are. */
  env?: Readonly<Record<string, string>>;
  /** The names of sources that may claim, move or acknowledge what they read. */
  realSources?: readonly string[];
  /** The names of sinks that are written for real. */
  realSinks?: readonly string[];
  /** By name, functions to call in place of tasks and other steps. A command with none completes without being run. */
  tasks?: Readonly<Record<string, (context: TaskContext) => unknown>>;
  /** The names of commands that are run for real. */
  realCommands?: readonly string[];
  /** The time that a schedule would have launched it for. */
  scheduledAt?: Date;
  /** How many records each chunk has, in place of the flow's own choice. */
  chunk?: number;
  /** Default: a new `VirtualClock`. */
  clock?: Clock;
  /** Default: none. */
  log?: Logger;
}

export const messagesOption = option.listOf(option.anything);

export const rigOptions = {
  input: option.optional((value, label) =>
    typeof value === 'object' && !Array.isArray(value)
      ? option.recordOf(messagesOption)(value, label)
      : messagesOption(value, label),
  ),
  params: paramsOption,
  env: option.optional(
    option.recordOf(option.define('text', (value) => (typeof value === 'string' ? value : undefined))),
  ),
  realSources: option.optional(option.listOf(option.text)),
  realSinks: option.optional(option.listOf(option.text)),
  tasks: option.optional(option.recordOf(option.function)),
  realCommands: option.optional(option.listOf(option.text)),
  scheduledAt: option.anything,
  chunk: option.optional(option.wholeNumber(1)),
  clock: option.optional(clockOption),
  log: option.anything,
};
