// The rules by which a schedule's times become runs.
import { lastBetween, timesBetween } from '../jobs/schedule/recurrence.ts';
import type { Schedule } from '../jobs/schedule/schedule.ts';
import { type Agenda, type Run, timedRun } from './agenda.ts';

/** A time that is noticed later than this was missed. */
const ON_TIME = 60_000;

/** A longer backlog stays behind the cursor, which loses nothing. */
const MOST_OWED = 100;

const MOST_COUNTED = 1000;

/** A cursor that is further ahead of the clock was moved by a clock that was wrong. */
const MOST_AHEAD = 300_000;

/** Times that will have no run. `count` stops at 1,000. */
export interface Passed {
  why: 'missed' | 'overlap';
  count: number;
  last: number;
}

/** For a replica that starts, maybe with a changed schedule. Times that the old one would not have fired are not owed. */
export function adoptSchedule(agenda: Agenda, schedule: Schedule | undefined, now: number): void {
  const { through: old = -Infinity, next = Infinity } = agenda.cursor ?? {};
  const through = Math.max(old, Math.min(now, next - 1));
  agenda.cursor = schedule?.times && { through, next: schedule.times(through) };
}

/** Adds the runs that have fallen due. The cursor moves in the same write, so each is added once. */
export function addDueRuns(agenda: Agenda, { times, missed, overlap }: Schedule, now: number): Passed[] {
  if (!times) return [];
  const from = agenda.cursor && agenda.cursor.through <= now + MOST_AHEAD ? agenda.cursor.through : now;
  if (from === agenda.cursor?.through && (times(from) ?? Infinity) > now) return [];
  const passed: Passed[] = [];
  const owed = agenda.runs.filter(({ cause }) => cause === 'schedule');
  let through = from;
  let due: number[];
  if (missed === 'all') {
    due = take(timesBetween(times, from, now), MOST_OWED - owed.length);
    through = due.at(-1) ?? from;
  } else {
    through = lastBetween(times, from, now) ?? from;
    due = through > from && (missed === 'latest' || now - through <= ON_TIME) ? [through] : [];
    const until = through - due.length;
    const count = take(timesBetween(times, from, until), MOST_COUNTED).length;
    if (count > 0) passed.push({ why: 'missed', count, last: lastBetween(times, from, until)! });
  }

  const isSkipped = (time: number): boolean => overlap === 'skip' && owed.length > 0 && now - time <= ON_TIME;
  const added = due.filter((time) => !isSkipped(time));
  const replaced = missed !== 'all' && added.length > 0 ? owed.filter(({ hasBegun }) => !hasBegun) : [];
  const dropped = [...replaced.map(({ scheduledAt }) => scheduledAt!), ...due.filter(isSkipped)];
  if (dropped.length > 0) passed.push({ why: 'overlap', count: dropped.length, last: dropped.at(-1)! });

  agenda.runs = agenda.runs.filter((run) => !replaced.includes(run));
  addRuns(
    agenda,
    added.map((time) => timedRun('schedule', time)),
  );
  agenda.cursor = { through, next: times(through) };
  return passed;
}

/** Leaves out the runs that the agenda has already, so adding one twice does no harm. */
export function addRuns(agenda: Agenda, runs: Run[]): void {
  const known = new Set(agenda.runs.map(({ id }) => id));
  agenda.runs.push(...runs.filter(({ id }) => !known.has(id)));
}

/** Marks the runs that have just missed their deadline, and returns them. */
export function markLateRuns({ runs }: Agenda, { deadline = Infinity }: Schedule, now: number): Run[] {
  const late = runs.filter((run) => run.cause === 'schedule' && !run.isLate && now > run.scheduledAt! + deadline);
  for (const run of late) run.isLate = true;
  return late;
}

function take(times: Iterable<number>, most: number): number[] {
  const taken: number[] = [];
  if (most > 0) for (const time of times) if (taken.push(time) >= most) break;
  return taken;
}
