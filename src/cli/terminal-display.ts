import { createLogUpdate } from 'log-update';
import { createLogger } from '../jobs/log.ts';
import type { Display } from './display.ts';
import { formatLogLine } from './log-line.ts';
import { printable } from './output.ts';
import { formatProgress, formatSummary } from './progress-text.ts';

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
        live(
          printable(
            formatProgress(progress, at - startedAt, ((progress.written - oldest.written) * 1000) / (at - oldest.at)),
          ),
        );
      }, REDRAW_EVERY).unref();
    },
    finish(summary) {
      clearInterval(timer);
      say(formatSummary(summary));
    },
  };
}
