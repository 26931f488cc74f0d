import { formatDuration } from '../../core/duration.ts';
import { createLogger } from '../../jobs/log.ts';
import type { Summary } from '../../jobs/summary.ts';
import type { Display } from '../display.ts';
import { formatLogLine } from '../log-line.ts';
import { counted, printable } from '../output.ts';
import { formatError, formatTally } from '../progress-text.ts';

/** What the report on stdout says better, or what is of no use for a store that is thrown away. */
const NOT_SHOWN =
  /^(?:starting {2}\(instance=|warning: dead letter: |starting step |step \S+ has completed|error: step \S+ has failed)/;

/** A dry run is for a person to read, also through a pipe. It has no live progress, which would run into its output. */
export function dryRunDisplay(): Display {
  const say = (text: string): void => {
    if (!NOT_SHOWN.test(text)) process.stderr.write(`${printable(text)}\n`);
  };
  return {
    log: createLogger({ write: (line) => say(formatLogLine(line)) }),
    watch() {},
    finish: (summary) => say(formatEnding(summary)),
  };
}

function formatEnding(summary: Summary): string {
  const { job, status, error, execution, durationMs, stages } = summary;
  const ended = status === 'completed' || status === 'drained' ? 'ended' : status;
  const tally = formatTally(summary).replace('written', 'to write');
  const waiting = Object.entries(stages).filter(([, { held }]) => held > 0);
  return [
    ...(execution
      ? [`The dry run of ${job} ${ended} after ${formatDuration(durationMs)}: ${tally}. Nothing was written.`]
      : []),
    ...(error ? formatError(error) : waiting.map(([id, { held }]) => `${id} still holds ${counted(held, 'message')}.`)),
  ].join('\n');
}
