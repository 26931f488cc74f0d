import { createLogUpdate } from 'log-update';
import { createLogger } from '../jobs/log.ts';
import type { Display } from './display.ts';
import { formatLogLine } from './log-line.ts';
import { printable } from './output.ts';
import { formatProgress, formatSteps, formatSummary } from './progress-text.ts';

const REDRAW_EVERY = 200;

/** The rate is taken over this many redraws. */
const RATE_SAMPLES = 10;

export function terminalDisplay(): Display {
  // Hiding the cursor would leave it hidden after a kill.
  const live = createLogUpdate(process.stderr, { showCursor: true });
  let timer: NodeJS.Timeout | undefined;
  const say = (text: string): void => {
    live.clear();
    process.stderr.write(`${printable(text)}\n`);
  };
  return {
    log: createLogger({ write: (line) => say(formatLogLine(line)) }),
    watch(execution) {
      const startedAt = performance.now();
      const samples = [{ at: startedAt, written: 0 }];
      timer = setInterval(() => {
        const progress = execution.progress();
        const at = performance.now();
        const oldest = samples[0]!;
        if (samples.push({ at, written: progress.written }) > RATE_SAMPLES) samples.shift();
        const rate = ((progress.written - oldest.written) * 1000) / (at - oldest.at);
        const running = execution.steps().filter(({ status }) => status === 'running');
        // The bar is for the steps that are running, so the time left is reckoned from their start.
        const elapsed = running.length > 0 ? Math.max(...running.map(({ durationMs }) => durationMs)) : at - startedAt;
        live(printable([formatProgress(progress, elapsed, rate), ...formatSteps(running)].join('\n')));
      }, REDRAW_EVERY).unref();
    },
    finish(summary) {
      clearInterval(timer);
      say(formatSummary(summary));
    },
  };
}
