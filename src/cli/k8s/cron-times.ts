import { changeRecord } from '../../core/change-record.ts';
import { RefusedError } from '../../core/errors.ts';
import type { Records } from '../../core/store.ts';
import type { Job } from '../../jobs/job.ts';
import { timesBetween } from '../../jobs/schedule/recurrence.ts';
import type { Schedule } from '../../jobs/schedule/schedule.ts';
import { DAY, formatInZone } from '../../jobs/schedule/wall-time.ts';

/** The latest times for which a CronJob has started a pod, in order. */
interface Started {
  schedule: string;
  times: number[];
}

const REMEMBERED = { times: 100, for: 3660 * DAY };

/** A CronJob names each Job after itself and the scheduled time, in minutes since 1970. No pod is told the time otherwise. */
export function readJobName({ name, schedule }: Job, jobName: string): { cronJob: string; time: number } {
  const [, cronJob, minutes] = /^(.+)-(\d{8})$/.exec(jobName) ?? [];
  if (cronJob === undefined)
    throw new RefusedError(
      `the Job ${jobName} was not made by a CronJob, and so has no scheduled time. To run one by hand, use millrace backfill`,
    );
  const time = Number(minutes) * 60_000;
  if (schedule?.times?.(time - 1) !== time)
    throw new RefusedError(
      `${formatInZone(time, schedule?.timeZone ?? 'UTC')} is no time of the schedule of ${name}. Print its CronJob again, with millrace k8s`,
    );
  return { cronJob, time };
}

/** Of the times that it has missed, a CronJob starts only the latest. This gives those before it too, oldest first. */
export async function timesOwed(records: Records, key: string, schedule: Schedule, time: number): Promise<number[]> {
  let earlier: number[] = [];
  await changeRecord(records, key, REMEMBERED.for, (before) => {
    const known = before === undefined ? undefined : (JSON.parse(before) as Started);
    earlier = known?.schedule === schedule.description ? known.times : [];
    const times = [...new Set([...earlier, time])].toSorted((a, b) => a - b).slice(-REMEMBERED.times);
    return JSON.stringify({ schedule: schedule.description, times } satisfies Started);
  });
  return [...timesBetween(schedule.times!, earlier.findLast((each) => each < time) ?? time - 1, time)];
}
