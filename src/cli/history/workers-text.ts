import type { WorkerLane, WorkerStatus } from '../../service/service.ts';
import { formatTable, formatTime } from '../output.ts';

/** A line for each job of which a worker has something. */
export function formatWorkers(workers: readonly WorkerStatus[]): string {
  const rows = workers.flatMap(({ name, labels, joinedAt, isDraining, lanes }) => {
    const own = [isDraining ? `${name} (draining)` : name, labels.join(','), formatTime(joinedAt)];
    const jobs = [...new Set(lanes.map(({ job }) => job))];
    if (jobs.length === 0) return [[...own, '', 'none']];
    return jobs.map((job, at) => [
      ...(at === 0 ? own : ['', '', '']),
      job,
      lanes
        .filter((lane) => lane.job === job)
        .map(nameOf)
        .join(', '),
    ]);
  });
  const notes = workers.flatMap(({ name, leaves }) =>
    leaves.map(({ job, reason }) => `\n${name} leaves ${job} to others: ${reason}`),
  );
  return [formatTable([['WORKER', 'LABELS', 'JOINED', 'JOB', 'LANES'], ...rows]), notes.join('')].join('\n').trimEnd();
}

function nameOf({ kind, name }: WorkerLane): string {
  return name === undefined ? kind : `${kind} ${name}`;
}
