import type { Logger } from 'pino';
import type { Execution } from '../jobs/execution.ts';
import { createLogger } from '../jobs/log.ts';
import type { Summary } from '../jobs/summary.ts';

/** What a run shows on stderr. */
export interface Display {
  readonly log: Logger;
  watch(execution: Execution): void;
  finish(summary: Summary): void;
}

const PROGRESS_EVERY = 10_000;

/** A terminal gets live progress, and a pipe gets JSON lines. */
export async function openDisplay(): Promise<Display> {
  if (!process.stderr.isTTY || process.env.TERM === 'dumb') return pipeDisplay();
  const { terminalDisplay } = await import('./terminal-display.ts');
  return terminalDisplay();
}

function pipeDisplay(): Display {
  const log = createLogger();
  let timer: NodeJS.Timeout | undefined;
  return {
    log,
    watch(execution) {
      let last = '';
      timer = setInterval(() => {
        const { stages: _stages, fractionAtStart: _fractionAtStart, ...counts } = execution.progress();
        const running = execution.steps().flatMap(({ name, status }) => (status === 'running' ? name : []));
        const progress = { ...counts, ...(running.length > 0 && { running }) };
        const now = JSON.stringify(progress);
        if (now !== last) log.info(progress, 'progress');
        last = now;
      }, PROGRESS_EVERY).unref();
    },
    finish(summary) {
      clearInterval(timer);
      logSummary(log, summary);
    },
  };
}

export function logSummary(log: Logger, { stages: _stages, steps: _steps, error, ...summary }: Summary): void {
  if (error) log.error({ ...summary, stack: error.stack }, error.message);
  else log.info(summary, summary.completedBefore ? 'completed before, so nothing was run' : summary.status);
}
