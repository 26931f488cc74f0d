import { formatDuration } from '../core/duration.ts';
import type { ErrorReport } from '../core/fault.ts';
import type { Progress } from '../jobs/execution.ts';
import type { StepSummary, Summary, Tally } from '../jobs/summary.ts';
import { counted, formatCount, formatTable } from './output.ts';

const BAR_WIDTH = 24;

export function formatProgress(progress: Progress, elapsed: number, rate: number): string {
  const { fraction, fractionAtStart, queues, waitingFor } = progress;
  const lines = [
    `${formatTally(progress)}, ${rate < 10 ? rate.toFixed(1) : formatCount(rate)} written/s, ${formatDuration(Math.round(elapsed / 1000) * 1000)}`,
  ];
  if (fraction !== undefined) {
    const left =
      fraction > fractionAtStart && fraction < 1
        ? `, ${formatDuration(Math.ceil((elapsed * (1 - fraction)) / (fraction - fractionAtStart) / 1000) * 1000)} left`
        : '';
    lines.unshift(`${bar(fraction)} ${Math.floor(fraction * 100)}% read${left}`);
  }
  for (const { name, depth, capacity, consumers } of queues) {
    lines.push(
      `queue ${name}: depth ${formatCount(depth)} of ${formatCount(capacity)}, ${counted(consumers, 'consumer')}`,
    );
  }
  if (waitingFor) lines.push(waitingFor);
  return lines.join('\n');
}

export function formatSummary(summary: Summary): string {
  const { job, status, error, completedBefore, execution, durationMs, deadLetters } = summary;
  if (completedBefore) return `${job} has completed before, so nothing was run. Pass --new-instance to run it again.`;
  const lines =
    execution && status !== 'refused'
      ? [`${job} ${status} after ${formatDuration(durationMs)}: ${formatTally(summary)}`]
      : [];
  lines.push(...formatSteps(summary.steps ?? []));
  if (summary.pausedAt !== undefined)
    lines.push(`It has paused at '${summary.pausedAt}'. The same command goes on from there.`);
  else if (status === 'stopped') lines.push('The same command resumes it.');
  if (deadLetters > 0 && !error) lines.push(`See the dead letters with: millrace dead-letters ${job}`);
  if (error) lines.push(...formatError(error));
  return lines.join('\n');
}

/** One line for each, with its counts if it has any. */
export function formatSteps(steps: readonly StepSummary[]): string[] {
  const rows = steps.map((step) => {
    const { name, status, passedOver, handled, choice, durationMs, read, written } = step;
    const state = choice === undefined ? `${status}${handled ? ', and handled' : ''}` : `took '${choice}'`;
    if (passedOver) return [`  ${name}`, `${state} before`, '', ''];
    const time =
      step.kind === 'branch'
        ? ''
        : formatDuration(status === 'running' ? durationMs - (durationMs % 1000) : durationMs);
    return [`  ${name}`, state, time, read + written > 0 ? formatTally(step) : ''];
  });
  return rows.length === 0 ? [] : formatTable(rows).split('\n');
}

export function formatError({ message, stack }: ErrorReport): string[] {
  return [`error: ${message}`, ...usersFrames(stack)];
}

export function formatTally({ read, written, filtered, deadLetters }: Tally): string {
  const counts = [`${formatCount(read)} read`, `${formatCount(written)} written`];
  if (filtered > 0) counts.push(`${formatCount(filtered)} filtered`);
  if (deadLetters > 0) counts.push(counted(deadLetters, 'dead letter'));
  return counts.join(', ');
}

/** Where in the user's code an error was thrown: the top of its stack. */
function usersFrames(stack = ''): string[] {
  return stack
    .split('\n')
    .filter((line) => /^\s+at /.test(line) && !line.includes('node:'))
    .slice(0, 1);
}

function bar(fraction: number): string {
  return `[${'#'.repeat(Math.floor(fraction * BAR_WIDTH)).padEnd(BAR_WIDTH, '.')}]`;
}
