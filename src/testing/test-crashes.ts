import { AssertionError } from 'node:assert';
import { option } from '../core/options.ts';
import type { Job } from '../jobs/job.ts';
import { JobError } from '../jobs/run-job.ts';
import type { Summary } from '../jobs/summary.ts';
import { atEveryStep, runThroughCrashes } from './crashes.ts';
import { differenceOf } from './difference.ts';
import { type RigOptions, rigOptions } from './rig-options.ts';
import { Rig, type Written } from './rig.ts';

export interface CrashOptions extends Omit<RigOptions, 'realSources' | 'realSinks' | 'realCommands'> {
  /** Whether each sink must get its messages in the same order. Default true. */
  ordered?: boolean;
  /** What is compared of a message, if it holds something that differs from run to run, such as the time. */
  compare?: (message: never) => unknown;
  /** Called before the unbroken run, and before each run that is to crash: the time to reset a fake. */
  beforeEach?: () => unknown;
}

export interface CrashResult<T = unknown> extends Written<T> {
  /** At how many steps the job was crashed. */
  steps: number;
}

const { realSources: _realSources, realSinks: _realSinks, realCommands: _realCommands, ...shared } = rigOptions;
const crashOptions = option.object({
  ...shared,
  ordered: option.optional(option.boolean),
  compare: option.optional(option.function),
  beforeEach: option.optional(option.function),
});

/**
 * Runs a job unbroken, and then once for each step of its commits: it is crashed there, and resumed. Rejects unless each
 * of those runs writes the same output and dead letters. Resolves with what the unbroken run wrote.
 */
export async function testCrashes<T = unknown>(job: Job, options: CrashOptions = {}): Promise<CrashResult<T>> {
  crashOptions(options, 'testCrashes()');
  const { ordered = true, compare = (message) => message, beforeEach } = options;

  async function runThrough(steps: number[]): Promise<{ rig: Rig; crashes: number; summary: Summary }> {
    await beforeEach?.();
    // Small chunks put commits between the messages of a small input.
    const rig = await Rig.open(job, { chunk: 2, ...options });
    try {
      const run = (store: Rig['store']): Promise<Summary> => rig.until(rig.start({ store, drain: true }).finished);
      return { rig, ...(await runThroughCrashes(rig.store, steps, run)) };
    } finally {
      await rig.close();
    }
  }

  const { rig: unbroken, summary: first } = await runThrough([]);
  if (first.error) throw new JobError(first);
  const steps = await atEveryStep(async (step) => {
    const { rig, crashes, summary } = await runThrough([step]);
    const fail = (how: string, actual: unknown, expected: unknown): never => {
      const when = crashes > 0 ? `after a crash at step ${step}` : 'in a second unbroken run';
      throw new AssertionError({ message: `${when}, ${how}`, actual, expected });
    };
    if (summary.error) fail(`the job did not resume: ${summary.error.message}`, summary.status, first.status);
    const expectSame = (what: string, isOrdered: boolean, read: (from: Rig) => unknown[]): void => {
      const difference = differenceOf(read(rig), read(unbroken), isOrdered);
      if (difference) fail(`${what} from the unbroken run's: ${difference}`, read(rig), read(unbroken));
    };
    for (const { id, identity } of unbroken.parts.sinks.filter((sink) => !unbroken.parts.isRepeated(sink)))
      expectSame(`the output to ${identity} differs`, ordered, (from) =>
        from.outputOf<never>(id).map((row) => compare(row)),
      );
    expectSame('the dead letters differ', false, (from) =>
      from.deadLetters.map(({ place, stage }) => `${place}, at ${stage}`),
    );
    return crashes;
  });
  const { output, outputOf, deadLetters } = unbroken;
  return { output: output as T[], outputOf, deadLetters, steps };
}
