import type { Clock } from './clock.ts';
import type { DryRun } from './dry-run.ts';
import type { Records, State } from './store.ts';

/** What an execution shares with all others on its store. */
export interface Shared {
  readonly records: Records;
  /** The whole keyspace, as it has been committed. */
  readonly state: State;
  /** The time that the flow sees. Tests replace it. */
  readonly clock: Clock;
  /** Set in a dry run: a channel must then change nothing outside, and report here what it leaves out. */
  readonly dryRun?: DryRun | undefined;
  /** How long the execution waits out one outage. It is infinite for a service. */
  readonly outageLimit?: number | undefined;
  /** Has the work done when the execution ends, before its store closes. */
  atEnd(work: () => Promise<void>): void;
}

/** Whoever makes it calls `end` before the store closes. */
export function sharedOn(
  { records, state }: Pick<Shared, 'records' | 'state'>,
  settings: Pick<Shared, 'clock' | 'dryRun' | 'outageLimit'>,
): Shared & { end(): Promise<unknown> } {
  const lastWork: (() => Promise<void>)[] = [];
  return {
    records,
    state,
    ...settings,
    atEnd: (work) => void lastWork.push(work),
    end: () => Promise.allSettled(lastWork.map((work) => work())),
  };
}
