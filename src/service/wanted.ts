// What should run: the edits that keep each job's agenda in step with its definition and the clock.
import { type ErrorReport, reportOf } from '../core/fault.ts';
import type { Notify } from '../jobs/schedule/notify.ts';
import { type Agenda, POLLING } from './agenda.ts';
import { addDueRuns, addRuns, adoptSchedule, markLateRuns } from './due.ts';
import type { Entry } from './entry.ts';
import { type Happening, postNotice } from './notices.ts';

/** Something to log, once the edit that found it has been written. */
export interface Remark {
  level: 'info' | 'warn' | 'error';
  job: string;
  text: string;
  scheduledAt?: number | undefined;
}

/**
 * Fits the agenda to a job that this replica has just built, or failed to. Only then is it done: if each round did it,
 * replicas with different versions of the job would keep undoing each other's changes.
 */
export function adopt(agenda: Agenda, entry: Entry, now: number): void {
  const { job, notify, error, schedule, kind } = entry;
  noteBroken(agenda, job.name, notify, error, now);
  if (error && agenda.cursor) return;
  adoptSchedule(agenda, schedule, now);
  if (error) return;
  if (kind === 'polling') addRuns(agenda, [{ id: POLLING, cause: 'polling', isEndless: true }]);
  else agenda.runs = agenda.runs.filter(({ id }) => id !== POLLING);
  // This may be the version that mends it.
  for (const run of agenda.runs) if (run.isEndless && run.error) run.notBefore = undefined;
  if (kind !== 'scheduled') agenda.runs = agenda.runs.filter((run) => run.request ?? run.scheduledAt === undefined);
}

/** Reports an error once, however many replicas start with it. */
export function noteBroken(
  agenda: Agenda,
  job: string,
  notify: Notify | undefined,
  error: ErrorReport | undefined,
  now: number,
): void {
  const message = error?.message.slice(0, 1000);
  if (error && message !== agenda.broken) postNotice(agenda, notify, { event: 'failure', job, error }, now);
  agenda.broken = message;
}

/** Adds the runs that are due, and reports those that are late or passed over. */
export function keepSchedule(agenda: Agenda, entry: Entry, now: number): Remark[] {
  const { schedule, notify } = entry;
  const job = entry.job.name;
  const remarks: Remark[] = [];
  const report = (text: string, happening: Omit<Happening, 'job'>): void => {
    remarks.push({ level: 'warn', job, text, scheduledAt: happening.scheduledAt });
    postNotice(agenda, notify, { job, ...happening }, now);
  };
  if (!schedule) return remarks;
  for (const { why, count, last } of agenda.isPaused || entry.error ? [] : addDueRuns(agenda, schedule, now)) {
    const runs = count === 1 ? 'a run' : `${count} runs`;
    if (why === 'missed')
      report(
        `passed over ${runs} that fell due while the job couldn't run, as schedule.missed is '${schedule.missed}'`,
        {
          event: 'missed',
          count,
          scheduledAt: last,
        },
      );
    else
      remarks.push({
        level: 'info',
        job,
        text: `passed over ${runs}, as an earlier one was unfinished`,
        scheduledAt: last,
      });
  }
  for (const { scheduledAt } of markLateRuns(agenda, schedule, now))
    report('a run has missed its deadline', { event: 'deadline', scheduledAt });
  return remarks;
}

/** A calendar is a user's function. If it throws, only its job is broken. */
export function guarded<T>(entry: Entry, work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    const report = reportOf(error);
    entry.error = { ...report, message: `its schedule failed: ${report.message}` };
    return undefined;
  }
}
