import { sleep, systemClock } from '../../core/clock.ts';
import { formatDuration } from '../../core/duration.ts';
import { FatalError, messageOf, RunningElsewhereError } from '../../core/errors.ts';
import { Lease } from '../../engine/lease.ts';
import type { Host } from './run-flow.ts';

const LOOK_EVERY = 100;

export interface LockSettings {
  /** Those that the job, or a job around it, already has. */
  held: ReadonlySet<string>;
  /** How long to wait for each. */
  wait: number;
  /** Told what is being waited for, and undefined when the wait is over. */
  onWait(reason: string | undefined): Promise<void>;
  onLost(error: RunningElsewhereError): void;
}

/** Runs `work` while it has the named locks. A lock is a lease, so it is free again as soon as its process is known to be dead. */
export async function withLocks<T>(
  host: Host,
  names: readonly string[],
  settings: LockSettings,
  work: (held: ReadonlySet<string>) => Promise<T>,
): Promise<T> {
  const leases: Lease[] = [];
  try {
    // Those who want the same locks ask in the same order, and so never wait for each other.
    for (const name of [...new Set(names)].filter((each) => !settings.held.has(each)).toSorted()) {
      const lost = (): void =>
        settings.onLost(new RunningElsewhereError(`another process has taken the lock '${name}'`));
      // No job's name begins with a hash.
      leases.push(new Lease(host.store.lanes, `#lock/${name}`, lost));
      await take(host, leases.at(-1)!, name, settings);
    }
    return await work(new Set([...settings.held, ...names]));
  } finally {
    await Promise.all(leases.map((lease) => lease.release()));
  }
}

async function take(
  { outages, log, stopping }: Host,
  lease: Lease,
  name: string,
  settings: LockSettings,
): Promise<void> {
  const reason = `waiting for the lock '${name}'`;
  const since = Date.now();
  for (let tries = 0; ; tries++) {
    try {
      await outages.outlast(() => lease.take(() => log.info(reason), stopping), stopping);
      if (tries > 0) await settings.onWait(undefined);
      return;
    } catch (error) {
      if (!(error instanceof RunningElsewhereError)) throw error;
      const holder = messageOf(error).replace(/^.*, in /, '');
      if (Date.now() - since >= settings.wait)
        throw new FatalError(
          `${holder} still has the lock '${name}' after ${formatDuration(settings.wait)}, which is the job's lockWait. Run again to resume`,
        );
      if (tries === 0) {
        log.info(`${reason}, which ${holder} has`);
        await settings.onWait(reason);
      }
      await sleep(systemClock, LOOK_EVERY, stopping);
    }
  }
}
