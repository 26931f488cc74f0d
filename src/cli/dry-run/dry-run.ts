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
  finish: (summary: Summary) => Promise<string>;
}

/** With `isWatched`, it tells the parent process which files the run depends on. Call it before the module is loaded. */
export function openDryRun({ json, isWatched }: { json: boolean; isWatched: boolean }): DryRunning {
  const report = json ? jsonReport() : textReport();
  const files = isWatched ? new WatchedFiles() : undefined;
  let execution: Execution | undefined;
  if (isWatched) onDismissal(() => execution);
  return {
    start: (job, options) =>
      (execution = startDryRun(files?.following(job) ?? job, { ...options, onEvent: report.add })),
    async finish(summary) {
      await files?.finish(summary);
      return report.end(summary);
    },
  };
}

/** The parent disconnects from a run that it no longer wants. That ends without a word, once its channels have closed. */
function onDismissal(running: () => Execution | undefined): void {
  process.on('disconnect', () => {
    running()?.fail(new Error('the watched run was dismissed'));
    void Promise.resolve(running()?.finished).then(() => process.kill(process.pid, 'SIGKILL'));
  });
  process.channel?.unref();
}
