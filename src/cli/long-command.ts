// For the commands that run many executions in one process.
import type { Logger } from 'pino';
import { createLogger } from '../jobs/log.ts';
import { EXIT, exitCodeOf, type StopSignal } from './exit-codes.ts';
import { formatLogLine } from './log-line.ts';
import { formatTime, printable } from './output.ts';

/** A terminal gets lines for a person, each with its time and job, and a pipe gets JSON lines. */
export function plainLog(): Logger {
  if (!process.stderr.isTTY) return createLogger();
  return createLogger({
    write(line) {
      const { time, job } = JSON.parse(line) as { time: number; job?: string };
      process.stderr.write(`${formatTime(new Date(time))} ${job ? `${job}: ` : ''}${printable(formatLogLine(line))}\n`);
    },
  });
}

export interface Guard {
  /** Aborted by the first SIGINT or SIGTERM, whose name is its reason. A second one exits at once. */
  stopping: AbortSignal;
  /** Says that the command is done. An exit before that is a failure, whoever calls it. */
  end: () => void;
}

export function guardProcess(log: Logger, onStray: (error: unknown) => void): Guard {
  const stop = new AbortController();
  let isDone = false;
  for (const signal of ['SIGINT', 'SIGTERM'] satisfies StopSignal[])
    process.on(signal, () => {
      isDone ||= stop.signal.aborted;
      if (isDone) process.exit(exitCodeOf('stopped', signal));
      log.info('stopping once the work in flight has committed. A second signal exits at once');
      stop.abort(signal);
    });
  process.on('uncaughtException', onStray).on('unhandledRejection', onStray);
  process.removeAllListeners('warning').on('warning', ({ message }) => log.warn(message));
  process.on('exit', () => {
    if (isDone) return;
    log.error('the process was ended before its work was. Start it again to resume');
    process.exitCode = EXIT.failed;
  });
  return { stopping: stop.signal, end: () => void (isDone = true) };
}
