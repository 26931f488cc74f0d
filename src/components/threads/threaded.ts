import { isRealTime } from '../../core/clock.ts';
import type { StageContext } from '../../core/component.ts';
import { RefusedError } from '../../core/errors.ts';
import type { StageWork } from '../../core/stage-work.ts';
import { isThenable, type MessageFunction } from '../caller.ts';
import type { Executor } from '../executor.ts';
import { ThreadPool } from './thread-pool.ts';

interface ThreadOptions {
  threads: number | undefined;
  concurrency: number | undefined;
  timeout: number | undefined;
}

export interface Placement<In, Result> {
  /** For the component, if its function may run elsewhere. */
  work: StageWork | undefined;
  executorIn: (context: StageContext) => Executor<In, Result>;
}

/** Says where a stage's function runs. `portable` makes what a thread sends back of its result. */
export function threaded<In, Result>(
  kind: string,
  fn: MessageFunction<In, Result>,
  { threads, concurrency, timeout }: ThreadOptions,
  portable?: (result: Result) => unknown,
): Placement<In, Result> {
  if (threads === undefined) return { work: undefined, executorIn: () => ({ fn }) };
  if (concurrency !== undefined)
    throw new RefusedError(`${kind}() takes threads or concurrency, not both: each thread runs one call at a time`);
  const work = workOf(`${kind}() has threads`, fn, portable);
  return {
    work,
    executorIn(context) {
      if (mustStay(context)) return { fn };
      return new ThreadPool<In, Result>(context, work, threads, timeout !== undefined);
    },
  };
}

/** A thread or a worker would know neither a test's clock, nor that it must change nothing outside. */
export function mustStay({ clock, shared }: StageContext): boolean {
  return !isRealTime(clock) || shared.dryRun !== undefined;
}

export function workOf<In, Result>(
  what: string,
  fn: MessageFunction<In, Result>,
  portable: (result: Result) => unknown = (result) => result,
): StageWork {
  return {
    // Not async: a function that the compiler inlines into an async one runs about a quarter slower.
    run(message, context) {
      const result = fn(message as In, context);
      return isThenable(result) ? result.then(portable) : portable(result);
    },
    address() {
      throw new RefusedError(`${what}, which work only in the flow that a job's build returns`);
    },
  };
}
