import { describeReplica } from '../jobs/schedule/presence.ts';
import { nextRuns } from '../jobs/schedule/schedule.ts';
import type { Agenda, Run } from './agenda.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Entry } from './entry.ts';
import type { ServedJob, ServedRun } from './service.ts';
import { inTurn } from './turns.ts';
import { guarded } from './wanted.ts';

const RUNS_SHOWN = 20;
const TIMES_SHOWN = 5;

/** They change only when the first has come. */
const upcoming = new WeakMap<Entry, { asOf: number; times: Date[] }>();

export function statusOf(entry: Entry, agenda: Agenda, dispatcher: Dispatcher, now: number): ServedJob {
  const ordered = inTurn(agenda.runs);
  const runs = ordered.slice(0, RUNS_SHOWN).map((run): ServedRun => ({
    cause: run.cause,
    scheduledAt: dateAt(run.scheduledAt),
    replica: run.claim && describeReplica(run.claim.replica),
    waitingFor: run.claim ? undefined : dispatcher.whyWaiting(agenda, entry, run),
    failures: run.failures ?? 0,
    error: run.error,
    retryAt: run.isElsewhere ? undefined : dateAt(run.notBefore),
  }));
  const here = ordered.map((run) => dispatcher.underway(run)).find(Boolean);
  const [state, reason] = here
    ? (['running', here.wasHalted ? 'it is stopping' : here.execution.progress().waitingFor] as const)
    : stateOf(entry, agenda, ordered[0], runs[0]);
  return {
    name: entry.job.name,
    module: entry.job.module,
    kind: entry.kind,
    state: agenda.isPaused ? 'paused' : state,
    reason,
    schedule: entry.schedule?.description || undefined,
    nextRuns: timesAfter(entry, now),
    runs,
    runCount: ordered.length,
  };
}

function stateOf(
  { error, needs }: Entry,
  { isPaused }: Agenda,
  run: Run | undefined,
  { replica, waitingFor }: Partial<ServedRun> = {},
): [ServedJob['state'], string | undefined] {
  if (replica) return ['standby', `it runs in ${replica}`];
  if (error) return ['broken', error.message];
  if (isPaused) return ['paused', undefined];
  if (!run) return ['idle', needs.length > 0 ? `a launch must give it ${needs.join(', ')}` : undefined];
  if (run.isStopped) return ['paused', waitingFor];
  if (run.isElsewhere) return ['standby', waitingFor];
  return [run.notBefore === undefined ? 'waiting' : 'backoff', waitingFor];
}

function timesAfter(entry: Entry, now: number): Date[] {
  const known = upcoming.get(entry);
  if (known && known.asOf <= now && now < Number(known.times[0] ?? Infinity)) return known.times;
  const times = guarded(entry, () => nextRuns(entry.job.schedule, now, TIMES_SHOWN)) ?? [];
  upcoming.set(entry, { asOf: now, times });
  return times;
}

function dateAt(time: number | undefined): Date | undefined {
  return time === undefined ? undefined : new Date(time);
}
