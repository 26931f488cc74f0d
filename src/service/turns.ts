// The rules by which runs start, and by which they are started again.
import { type Backoff, backoffDelay } from '../core/backoff.ts';
import type { Schedule } from '../jobs/schedule/schedule.ts';
import { formatInZone } from '../jobs/schedule/wall-time.ts';
import type { ShardEnd } from '../jobs/shard-run.ts';
import type { Summary } from '../jobs/summary.ts';
import type { Agenda, Lane, Run } from './agenda.ts';
import type { RunCause } from './service.ts';

const RESTARTS: Backoff = { initial: 1000, max: 300_000 };

/** A shard is refused until its flow's main lane has stored the shape that it belongs to. */
const UNTIL_ADOPTED: Backoff = { initial: 500, max: 5000 };

const LONGEST_RETRY = 3_600_000;

/** A run that has lasted this long is past its earlier trouble. */
const HEALTHY_AFTER = 60_000;

/** Kills happen. But a run that kills its process each time must leave the others time to work. */
const FREE_CRASHES = 5;

const LOOK_ELSEWHERE_EVERY = 3000;

const URGENCY: Record<RunCause, number> = { polling: 0, resume: 1, launch: 1, schedule: 2, backfill: 3 };

/** Those that run come first, and a backfill last. */
export function inTurn(runs: readonly Run[]): Run[] {
  const rank = ({ claim, cause }: Run): number => (claim ? -1 : URGENCY[cause]);
  return runs.toSorted((a, b) => rank(a) - rank(b) || (a.scheduledAt ?? 0) - (b.scheduledAt ?? 0));
}

/** Why none of the job's runs may run now, if that is so. */
export function whyHalted({ isPaused }: Agenda, schedule: Schedule | undefined, now: number): string | undefined {
  if (isPaused) return 'it is paused';
  const { isOpen = true, until = Infinity } = schedule?.window?.at(now) ?? {};
  if (isOpen) return undefined;
  return `its window is closed${until === Infinity ? '' : ` until ${formatInZone(until, schedule!.timeZone)}`}`;
}

/** Why a run may not start, although its job may run. `first` is the job's first run in turn that has an end. */
export function whyWaiting(
  run: Run,
  first: Run | undefined,
  schedule: Schedule | undefined,
  now: number,
): string | undefined {
  if (run.isStopped) return 'its execution was stopped';
  if (isHeldBack(run, now, schedule?.retryAfter)) {
    if (run.isElsewhere) return 'another process is running it';
    return run.error ? `it has failed: ${run.error.message}` : 'its process has died again and again';
  }
  const takesTurns = schedule?.times && schedule.overlap !== 'allow' && !run.isEndless;
  return takesTurns && run !== first ? 'an earlier run is unfinished' : undefined;
}

/** A wait that is longer than any that is given was set by a clock that was wrong. */
export function isHeldBack({ notBefore = 0 }: Lane, now: number, retryAfter: number = 0): boolean {
  return notBefore > now && notBefore - now <= Math.max(LONGEST_RETRY, retryAfter);
}

/** Frees a lane whose replica is gone, and forgets the trouble of one that has lasted. */
export function reviewClaim(run: Lane, gone: ReadonlySet<string>, now: number, isEndless: boolean): void {
  if (!run.claim) return;
  if (gone.has(run.claim.replica)) {
    run.claim = undefined;
    run.crashes = (run.crashes ?? 0) + 1;
    if (run.crashes > FREE_CRASHES) run.notBefore = now + backoffDelay(run.crashes - FREE_CRASHES, RESTARTS);
  } else if (now - run.claim.at > HEALTHY_AFTER) {
    run.crashes = undefined;
    if (isEndless) run.failures = run.error = run.failedOn = undefined;
  }
}

/**
 * Takes a run off the agenda, or says when it starts again, now that its execution has ended. `wasHalted` tells that the
 * service stopped it. Returns whether there is a failure to report.
 */
export function settle(
  agenda: Agenda,
  run: Run,
  { status, error, pausedAt, wasHalted }: Pick<Summary, 'status' | 'error' | 'pausedAt'> & { wasHalted: boolean },
  schedule: Schedule | undefined,
  now: number,
): boolean {
  const remove = (): void => void (agenda.runs = agenda.runs.filter((other) => other !== run));
  const replica = run.claim?.replica;
  run.claim = run.crashes = run.notBefore = run.isElsewhere = undefined;
  if (status === 'running-elsewhere') {
    run.isElsewhere = true;
    run.notBefore = now + LOOK_ELSEWHERE_EVERY;
    return false;
  }
  if (status === 'stopped' && wasHalted && pausedAt === undefined) return false;
  if (status !== 'failed' && status !== 'refused') {
    if (run.cause === 'polling') run.isStopped = true;
    else remove();
    return false;
  }

  const failures = countFailure(run, replica, error);
  if (run.cause === 'polling' || (run.isEndless && status === 'failed')) {
    run.notBefore = now + backoffDelay(failures, RESTARTS);
    return failures === 1;
  }
  if (status === 'failed' && schedule && run.scheduledAt !== undefined && failures < schedule.maxAttempts) {
    const { retryAfter } = schedule;
    run.notBefore = now + backoffDelay(failures, { initial: retryAfter, max: Math.max(retryAfter, LONGEST_RETRY) });
    return false;
  }
  remove();
  return true;
}

/** Says when a shard that has ended starts again. Returns whether there is a failure to report. */
export function settleShard(lane: Lane, { status, error }: ShardEnd, now: number): boolean {
  const replica = lane.claim?.replica;
  lane.claim = lane.crashes = lane.notBefore = undefined;
  if (status === 'running-elsewhere') lane.notBefore = now + RESTARTS.initial;
  if (status !== 'failed' && status !== 'refused') return false;
  const isNews = status === 'failed' && !lane.error;
  const failures = countFailure(lane, replica, status === 'failed' ? error : undefined);
  lane.notBefore = now + backoffDelay(failures, status === 'failed' ? RESTARTS : UNTIL_ADOPTED);
  return isNews;
}

function countFailure(lane: Lane, replica: string | undefined, error: Summary['error']): number {
  lane.failedOn = replica;
  lane.error = error && { name: error.name, message: error.message.slice(0, 1000) };
  return (lane.failures = (lane.failures ?? 0) + 1);
}

/** Lets a run start at once. */
export function hasten(run: Run): void {
  run.notBefore = run.isStopped = run.crashes = undefined;
  for (const shard of Object.values(run.shards?.lanes ?? {})) shard.notBefore = undefined;
}
