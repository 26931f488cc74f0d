import { dirname } from 'node:path';
import { FatalError, messageOf } from '../core/errors.ts';
import { option } from '../core/options.ts';
import type { Execution } from '../jobs/execution.ts';
import { loadJob } from '../jobs/load-job.ts';
import { backfill, type BackfillRun, backfillTimes } from '../jobs/schedule/backfill.ts';
import { formatInZone } from '../jobs/schedule/wall-time.ts';
import { exitAfter, exitCodeOf, type StopSignal } from './exit-codes.ts';
import { counted, formatCount, keepStdoutClear, print, printable } from './output.ts';
import { countOption, parseParams } from './params.ts';
import { plainLog } from './plain-log.ts';
import { guardProcess, onStray } from './process-guard.ts';

interface BackfillFlags {
  from: string;
  to: string;
  store?: string;
  results?: string;
  list?: boolean;
  concurrency: string;
  keepGoing?: boolean;
  newInstance?: boolean;
  grace: string;
  json?: boolean;
}

export function backfillRange(module: string, pairs: string[], flags: BackfillFlags): Promise<never> {
  const { list, json = false, ...given } = flags;
  return exitAfter(flags, async () => {
    keepStdoutClear();
    const options = {
      ...given,
      params: parseParams(pairs),
      concurrency: countOption(given.concurrency, '--concurrency'),
      grace: option.duration(given.grace, '--grace'),
    };
    const job = await loadJob(module);
    const local = (time: Date): string => formatInZone(time.getTime(), job.schedule!.timeZone);
    if (list) {
      const times = await backfillTimes(job, options);
      return print(json ? JSON.stringify({ times }) : times.map(local).join('\n'));
    }

    const log = plainLog();
    const running = new Set<Execution>();
    const { stopping, end } = guardProcess(log);
    onStray((error) => {
      const text = `an error was thrown outside the flow's functions: ${messageOf(error)}`;
      if (running.size === 0) log.error(text);
      for (const execution of running) execution.fail(new FatalError(text, { cause: error }));
    });
    const outcome = await backfill(job, {
      ...options,
      near: dirname(module),
      log,
      signal: stopping,
      onStart(execution) {
        running.add(execution);
        void execution.finished.then(() => running.delete(execution));
      },
      onEnd(run) {
        if (!json) process.stdout.write(`${local(run.scheduledAt)}  ${describe(run)}\n`);
      },
    }).finally(end);
    const total = `${formatCount(outcome.completed)} of ${counted(outcome.times, 'run')} completed`;
    await print(json ? JSON.stringify(outcome) : total);
    process.exitCode = exitCodeOf(outcome.status, stopping.reason as StopSignal | undefined);
  });
}

function describe({ status, completedBefore, written, error }: BackfillRun): string {
  if (error) return `${status}: ${printable(error.message)}`;
  return completedBefore ? 'completed before' : `${status}, ${formatCount(written)} written`;
}
