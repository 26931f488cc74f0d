import type { Logger } from 'pino';
import { FatalError, kindOf, messageOf } from '../core/errors.ts';
import { reportOf } from '../core/fault.ts';
import type { Execution } from '../jobs/execution.ts';
import { noTally, type Outcome, outcomeOfFailure, type Summary } from '../jobs/summary.ts';
import { type Display, openDisplay } from './display.ts';
import { exitCodeOf, type StopSignal } from './exit-codes.ts';
import { keepStdoutClear } from './output.ts';
import { guardProcess, onStray } from './process-guard.ts';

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
  const { stopping, end } = guardProcess(display.log);

  /** Exits at once: timers or sockets that a user's function left open must not keep a finished job running. */
  function exit(outcome: Outcome): never {
    end();
    process.exit(exitCodeOf(outcome, stopping.reason as StopSignal | undefined));
  }

  let execution: Execution | undefined;
  stopping.addEventListener('abort', () => (execution ? execution.stop() : exit('stopped')));
  if (json) keepStdoutClear();
  let summary: Summary;
  try {
    execution = await start(display.log);
    failOnMishaps(execution);
    display.watch(execution);
    summary = await execution.finished;
    await onEnd?.(summary);
  } catch (error) {
    summary = {
      status: outcomeOfFailure(kindOf(error)),
      job: name,
      completedBefore: false,
      durationMs: 0,
      ...noTally(),
      error: reportOf(error),
    };
  }
  process.stdout.write(rest ? await rest(summary) : json ? `${JSON.stringify(summary)}\n` : '', () => {
    display.finish(summary);
    exit(summary.status);
  });
}

/** Either would end the process with no summary, and with the execution left as running. */
function failOnMishaps(execution: Execution): void {
  process.once('beforeExit', () =>
    execution.fail(
      new FatalError('the flow can never go on: a function or channel returned a promise that nothing will settle'),
    ),
  );
  onStray((error) =>
    execution.fail(
      new Error(`an error was thrown outside the flow's functions: ${messageOf(error)}`, { cause: error }),
    ),
  );
}
