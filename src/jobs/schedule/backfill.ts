import { RefusedError } from '../../core/errors.ts';
import { onAbort } from '../../core/on-abort.ts';
import { option } from '../../core/options.ts';
import type { Execution } from '../execution.ts';
import type { Job } from '../job.ts';
import { loggerOf } from '../log.ts';
import { type GivenParams, validateParams, withScheduled } from '../params.ts';
import { JobPlan } from '../plan/job-plan.ts';
import { jobOption, paramsOption, type RunOptions, startJob } from '../run-job.ts';
import { graceOption } from '../stopper.ts';
import { storeFor } from '../store-for.ts';
import type { Summary } from '../summary.ts';
import { timesBetween } from './recurrence.ts';
import { momentOption } from './schedule.ts';
import { formatInZone } from './wall-time.ts';

/** Days or times, both included. Text with no offset is in the schedule's zone. */
export interface BackfillRange {
  from: string | Date;
  to: string | Date;
}

export interface BackfillOptions
  extends BackfillRange, Pick<RunOptions, 'params' | 'store' | 'results' | 'near' | 'newInstance' | 'grace' | 'log'> {
  /** How many runs go on at once. Default 1. */
  concurrency?: number;
  /** Goes on with the later times after one has failed. */
  keepGoing?: boolean;
  /** Stops the runs cleanly, and starts no more. */
  signal?: AbortSignal;
  onStart?(execution: Execution): void;
  onEnd?(run: BackfillRun): void;
}

export type BackfillRun = Summary & { scheduledAt: Date };

export interface Backfill {
  /** `completed` if all have, and else that of the first which hasn't. */
  status: Summary['status'];
  /** How many times the range has, how many of them have now completed, and how many of those had before. */
  times: number;
  completed: number;
  completedBefore: number;
  /** The runs that were started and didn't complete, by their times. */
  unfinished: BackfillRun[];
}

const MOST_TIMES = 100_000;

const backfillOptions = option.object({
  from: option.anything,
  to: option.anything,
  params: paramsOption,
  store: option.anything,
  results: option.optional(option.text),
  near: option.withDefault(option.text, '.'),
  newInstance: option.withDefault(option.boolean, false),
  grace: graceOption,
  log: option.anything,
  concurrency: option.withDefault(option.wholeNumber(1), 1),
  keepGoing: option.withDefault(option.boolean, false),
  signal: option.anything,
  onStart: option.optional(option.function),
  onEnd: option.optional(option.function),
});

/** The schedule's times in a range, as far as they have come. A range or a job that can't be backfilled is refused. */
export async function backfillTimes(
  job: Job,
  { from, to, params }: BackfillRange & { params?: GivenParams | undefined },
  now: number = Date.now(),
  most: number = MOST_TIMES,
): Promise<Date[]> {
  const { times, timeZone = 'UTC', description } = job.schedule ?? {};
  if (!times) throw new RefusedError(`${job.name} has no schedule with cron or every, and so no times to backfill`);
  const first = momentOption(timeZone, 'first')(from, "the backfill's from");
  const last = momentOption(timeZone, 'last')(to, "the backfill's to");
  const range = `from ${formatInZone(first, timeZone)} to ${formatInZone(last, timeZone)}`;
  if (last < first) throw new RefusedError(`the backfill ends before it starts: ${range}`);
  const found: Date[] = [];
  // A time that hasn't come would complete on input that isn't there yet, and then never run.
  for (const time of timesBetween(times, first - 1, Math.min(last, now)))
    if (found.push(new Date(time)) > most)
      throw new RefusedError(`${job.name} has more than ${most} times ${range}. Backfill it in parts`);
  if (found.length === 0) throw new RefusedError(`no time of ${job.name} (${description}) has come ${range}`);
  const validated = await validateParams(job, withScheduled(job, params, found[0]));
  if (new JobPlan(job, validated, found[0]).isPolling)
    throw new RefusedError(`${job.name} polls, so all of its times share one cursor. Move that with millrace rewind`);
  return found;
}

/** Runs a job for each of its schedule's times in a range, oldest first. Those that have completed are passed over. */
export async function backfill(job: Job, options: BackfillOptions): Promise<Backfill> {
  const {
    params = {},
    results,
    near,
    newInstance,
    grace,
    concurrency,
    keepGoing,
  } = backfillOptions(options, 'backfill()');
  const { store: given, signal } = options;
  const log = loggerOf(options.log);
  const times = await backfillTimes(jobOption(job, 'the job to backfill'), options);
  const store = await storeFor(given, { near, results });
  const done = { times: times.length, completed: 0, completedBefore: 0 };
  const unfinished: BackfillRun[] = [];
  const left = times.values();

  async function work(): Promise<void> {
    for (const scheduledAt of left) {
      if (signal?.aborted || (unfinished.length > 0 && !keepGoing)) return;
      const execution = startJob(job, { params, store, newInstance, grace, log, scheduledAt });
      const forget = signal && onAbort(signal, () => execution.stop());
      options.onStart?.(execution);
      const run = { ...(await execution.finished), scheduledAt };
      forget?.();
      if (run.status === 'completed') done.completed++;
      else unfinished.push(run);
      if (run.completedBefore) done.completedBefore++;
      options.onEnd?.(run);
      await new Promise(setImmediate);
    }
  }

  await Promise.all(Array.from({ length: Math.min(concurrency, times.length) }, work)).finally(() => store.close());
  unfinished.sort((a, b) => Number(a.scheduledAt) - Number(b.scheduledAt));
  return {
    status: unfinished[0]?.status ?? (done.completed === times.length ? 'completed' : 'stopped'),
    ...done,
    unfinished,
  };
}
