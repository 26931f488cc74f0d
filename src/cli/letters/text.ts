import type { Fault } from '../../core/fault.ts';
import { show } from '../../core/show.ts';
import type { DeadLetter } from '../../jobs/dead-letters/list.ts';
import { counted, formatTime } from '../output.ts';

export function faultLines({ place, stage, error, message, causes = [] }: Fault): string[] {
  return [`${place}, at ${stage}: ${error.message}`, `message: ${show(message)}`, ...causes.flatMap(faultLines)].map(
    (line) => `  ${line}`,
  );
}

export function letterLines(letter: DeadLetter): string[] {
  const { id, job, step, partition, failedAt, status, replays, correctedAt, notReplayed } = letter;
  const heading = [
    id,
    job,
    step !== undefined && `step ${step}`,
    partition !== undefined && `partition ${partition}`,
    formatTime(failedAt),
    replays > 0 && `failed ${counted(replays, 'replay')}`,
    correctedAt && 'corrected',
    status === 'replaying' && status,
  ];
  return [
    heading.filter(Boolean).join('  '),
    ...faultLines(letter),
    ...(notReplayed ? [`  not replayed: ${notReplayed}`] : []),
  ];
}
