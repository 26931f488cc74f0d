import type { Logger } from 'pino';
import { kindOf } from '../core/errors.ts';
import { reportOf } from '../core/fault.ts';
import type { Execution } from '../jobs/execution.ts';
import { noTally, type Summary } from '../jobs/summary.ts';
import { type Display, openDisplay } from './display.ts';
import { keepStdoutClear } from './output.ts';
import { ProcessGuard } from './process-guard.ts';

export interface Foreground {
  /** What the summary calls the job if it can't be started. */
  name: string;
  json: boolean;
  display?: Display | undefined;
  /** Called when an execution has ended. */
  onEnd?: (summary: Summary) => Promise<void>;
  /** Gives the last of stdout, in place of the summary. */
  rest?: ((summary: Summary) => Promise<string>) | undefined;
}

/** Starts an execution, shows its progress and its summary, stops it on a signal, and then ends the process with its exit code. */
export async function runInForeground(
  { name, json, display: given, onEnd, rest }: Foreground,
  start: (log: Logger) => Promise<Execution>,
): Promise<void> {
  const display = given ?? (await openDisplay());
  const guard = new ProcessGuard(display.log);
  if (json) keepStdoutClear();
  let summary: Summary;
  try {
    const execution = await start(display.log);
    guard.watch(execution);
    display.watch(execution);
    summary = await execution.finished;
    await onEnd?.(summary);
  } catch (error) {
    summary = {
      status: kindOf(error) === 'elsewhere' ? 'running-elsewhere' : 'refused',
      job: name,
      completedBefore: false,
      durationMs: 0,
      ...noTally(),
      error: reportOf(error),
    };
  }
  process.stdout.write(rest ? await rest(summary) : json ? `${JSON.stringify(summary)}\n` : '', () => {
    display.finish(summary);
    guard.exit(summary.status);
  });
}
