import type { Logger } from 'pino';
import { createLogger } from '../jobs/log.ts';
import { formatLogLine } from './log-line.ts';
import { formatTime, printable } from './output.ts';

/** For a command that runs many executions. A terminal gets each line with its time and job, and a pipe gets JSON lines. */
export function plainLog(): Logger {
  if (!process.stderr.isTTY) return createLogger();
  return createLogger({
    write(line) {
      const { time, job } = JSON.parse(line) as { time: number; job?: string };
      process.stderr.write(`${formatTime(new Date(time))} ${job ? `${job}: ` : ''}${printable(formatLogLine(line))}\n`);
    },
  });
}
