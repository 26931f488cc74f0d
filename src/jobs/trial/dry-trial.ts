import { FatalError, kindOf, messageOf } from '../../core/errors.ts';
import { type FlowPlan, inputsOf } from '../../core/plan.ts';
import type { Store } from '../../core/store.ts';
import type { Step } from '../plan/plan.ts';
import { NO_CHOICE, type StepContext, type StepResult, type Trial } from '../plan/step-work.ts';
import type { Capture } from './replace-channels.ts';

/** Says why a part of the plan can't be tried, in words that follow "which". */
class UntriedError extends FatalError {
  readonly why: string;

  constructor(why: string) {
    super(`a dry run can't try what ${why}`);
    this.why = why;
  }
}

interface Settings extends Pick<Trial, 'rewrite'> {
  /** Fills the throwaway store with the shared queues that have these prefixes. */
  copyQueues(store: Store, prefixes: string[]): Promise<void>;
}

/** Leaves out each task and hook that could change something, and all that depends on what they or the sinks would have done. */
export function dryTrial(capture: Capture, withhold: (action: string) => void, settings: Settings): Trial {
  const leftOut = new Set<string>();
  let hasTried = false;

  async function prepare(flow: FlowPlan, { host }: StepContext, path: string): Promise<void> {
    const sources = inputsOf(flow).map(({ source }) => source);
    const [writer] = sources.flatMap((source) => capture.writersOf(source, path));
    if (writer) throw new UntriedError(`reads what an earlier step would write to ${writer.identity}`);
    const prefixes = sources.flatMap(({ keyPrefix }) => keyPrefix ?? []);
    if (prefixes.length > 0) await settings.copyQueues(host.store, prefixes);
  }

  function leaveOut(path: string, action: string): StepResult {
    leftOut.add(path);
    withhold(action);
    return { value: undefined };
  }

  async function run({ work }: Step, context: StepContext, path: string): Promise<StepResult> {
    const isLater = hasTried || leftOut.size > 0;
    if (work.hasEffects) return leaveOut(path, `the task '${path}'${work.description ? `: ${work.description}` : ''}`);
    let flow: FlowPlan | undefined;
    try {
      flow = work.flow?.(context);
      if (flow) await prepare(flow, context, path);
      return await work.run(context);
    } catch (error) {
      const untried = untriedIn(error);
      // Later steps must not take its sinks for filled, either.
      if (untried && flow) capture.replaceSinks(flow, path);
      if (untried) return leaveOut(path, `the step '${path}', which ${untried.why}`);
      if (!isLater || (kindOf(error) ?? 'fatal') !== 'fatal') throw error;
      throw new FatalError(`${messageOf(error)} (in a dry run, the earlier steps have written nothing)`);
    } finally {
      hasTried = true;
    }
  }

  return {
    rewrite: settings.rewrite,
    run,
    beforeOutcome(path) {
      if (leftOut.has(path)) throw new UntriedError(`needs the outcome of '${path}'`);
    },
    async call(what, path, call) {
      if (what !== 'decider') return withhold(`the ${what} hook of ${path ? `'${path}'` : 'the job'}`);
      try {
        return await call();
      } catch (error) {
        const untried = untriedIn(error);
        if (!untried) throw error;
        withhold(`the branch '${path}', which ${untried.why}`);
        return NO_CHOICE;
      }
    },
  };
}

function untriedIn(error: unknown): UntriedError | undefined {
  if (error instanceof UntriedError) return error;
  return error instanceof Error ? untriedIn(error.cause) : undefined;
}
