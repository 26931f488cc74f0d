import { dirname } from 'node:path';
import { RefusedError } from '../../core/errors.ts';
import { reportOf } from '../../core/fault.ts';
import { onAbort } from '../../core/on-abort.ts';
import { option } from '../../core/options.ts';
import type { Job } from '../../jobs/job.ts';
import { loadJob } from '../../jobs/load-job.ts';
import { validateParams, withScheduled } from '../../jobs/params.ts';
import { type PodOptions, startPartition } from '../../jobs/partitions/pod.ts';
import { JobPlan } from '../../jobs/plan/job-plan.ts';
import { startJob } from '../../jobs/run-job.ts';
import { storeFor } from '../../jobs/store-for.ts';
import type { Summary } from '../../jobs/summary.ts';
import { logSummary } from '../display.ts';
import { EXIT, exitAfter, exitCodeOf, type StopSignal } from '../exit-codes.ts';
import { keepStdoutClear, print } from '../output.ts';
import { countOption, parseParams } from '../params.ts';
import { plainLog } from '../plain-log.ts';
import { guardProcess, onStray } from '../process-guard.ts';
import { refusePause } from './batch.ts';
import { readJobName, timesOwed } from './cron-times.ts';

interface PodFlags {
  launch: string;
  pods: string;
  index?: string;
  cronJob?: string;
  store?: string;
  results?: string;
  newInstance?: boolean;
  grace: string;
  json?: boolean;
}

interface Running {
  stop(): void;
  finished: Promise<Summary>;
}

export function runPod(module: string, pairs: string[], flags: PodFlags): Promise<never> {
  const { pods, index, cronJob, json, ...given } = flags;
  if (json) keepStdoutClear();
  const log = plainLog();
  const { stopping, end } = guardProcess(log);
  onStray((error) => {
    log.error(`an error was thrown outside the flow's functions: ${reportOf(error).message}`);
    process.exit(EXIT.failed);
  });
  async function work(): Promise<void> {
    const count = countOption(pods, '--pods');
    const options = {
      ...given,
      count,
      index: indexOf(index, count),
      grace: option.duration(given.grace, '--grace'),
      params: parseParams(pairs),
      near: dirname(module),
      log,
    };
    const gateway = process.env.MILLRACE_PUSH_METRICS;
    const push = gateway ? (await import('../../service/metrics/push.ts')).pusherTo(gateway) : undefined;
    const ends: Summary[] = [];
    for (const start of await runsOf(await loadJob(module), options, cronJob)) {
      const running = start();
      const ended = await running.finished.finally(onAbort(stopping, () => running.stop()));
      ends.push(ended);
      await push?.(ended, log);
      logSummary(log, ended);
      if (ended.status === 'stopped') break;
    }
    // A refusal ends the whole Job, so whatever another pod could mend comes first.
    const summary =
      ends.findLast(({ status }) => status !== 'completed' && status !== 'refused') ??
      ends.find(({ status }) => status === 'refused') ??
      ends.at(-1)!;
    if (json) await print(JSON.stringify(summary));
    const isOnRequest = summary.status === 'stopped' && !stopping.aborted;
    process.exitCode = isOnRequest ? EXIT.refused : exitCodeOf(summary.status, stopping.reason as StopSignal);
  }
  return exitAfter(flags, () => work().finally(end));
}

function indexOf(text: string | undefined, count: number): number {
  if (text === undefined && count > 1)
    throw new RefusedError('with --pods, say which this is: give --index, or set JOB_COMPLETION_INDEX');
  return option.wholeNumber(0)(/^\d*$/.test(text ?? '') ? Number(text ?? 0) : text, '--index');
}

/** One run, or for a CronJob one for each time that is owed. A polling job is drained. */
async function runsOf(job: Job, options: PodOptions, jobName: string | undefined): Promise<(() => Running)[]> {
  const cron = jobName === undefined ? undefined : readJobName(job, jobName);
  const scheduledAt = cron && new Date(cron.time);
  const params = withScheduled(job, options.params, scheduledAt);
  const plan = new JobPlan(job, await validateParams(job, params), scheduledAt);
  refusePause(plan);
  const { index: _index, count, launch: _launch, ...plain } = options;
  if (plan.isPolling && count === 1) return [() => startJob(job, { ...plain, params, drain: true })];
  if (!cron || job.schedule!.missed !== 'all') return [() => startPartition(job, { ...options, scheduledAt })];

  const store = await storeFor(options.store, options);
  const key = `cron-jobs/${job.name}/${cron.cronJob}`;
  const times = await timesOwed(store.records, key, job.schedule!, cron.time).finally(() => store.close());
  return times.map((time) => () => startPartition(job, { ...options, scheduledAt: new Date(time) }));
}
