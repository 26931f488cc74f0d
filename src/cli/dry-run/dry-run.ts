import type { Execution } from '../../jobs/execution.ts';
import type { Job } from '../../jobs/job.ts';
import type { Summary } from '../../jobs/summary.ts';
import { type DryRunOptions, startDryRun } from '../../jobs/trial/dry-run.ts';
import { jsonReport, textReport } from './report.ts';
import { WatchedFiles } from './watched-files.ts';

/** What `run` does differently in a dry run. */
export interface DryRunning {
  start(job: Job, options: Omit<DryRunOptions, 'onEvent'>): Execution;
  /** Resolves with what is still to go to stdout. */
  finish(summary: Summary): Promise<string>;
}

/** With `isWatched`, it tells the parent process which files the run depends on. Call it before the module is loaded. */
export function openDryRun({ json, isWatched }: { json: boolean; isWatched: boolean }): DryRunning {
  const report = json ? jsonReport() : textReport();
  const files = isWatched ? new WatchedFiles() : undefined;
  return {
    start: (job, options) => startDryRun(files?.following(job) ?? job, { ...options, onEvent: report.add }),
    async finish(summary) {
      await files?.finish(summary);
      return report.end(summary);
    },
  };
}
