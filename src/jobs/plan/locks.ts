import { sleep, systemClock } from '../../core/clock.ts';
import { formatDuration } from '../../core/duration.ts';
import { FatalError, RunningElsewhereError } from '../../core/errors.ts';
import { describeProcess, type Holder, isAlive } from '../../engine/holder.ts';
import { holderOf, Lease, LEASE_TIME } from '../../engine/lease.ts';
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
export function withLocks<T>(
  host: Host,
  names: readonly string[],
  settings: LockSettings,
  work: (held: ReadonlySet<string>) => Promise<T>,
): Promise<T> {
  return names.length === 0 ? work(settings.held) : takingLocks(host, names, settings, work);
}

async function takingLocks<T>(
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

async function take(host: Host, lease: Lease, name: string, settings: LockSettings): Promise<void> {
  const { outages, log, stopping } = host;
  const reason = `waiting for the lock '${name}'`;
  const since = Date.now();
  const patience = { looks: 0 };
  for (let tries = 0; ; tries++) {
    const holder = await outages.outlast(() => takeUnlessHeld(host, lease, patience, () => log.info(reason)), stopping);
    if (!holder) return tries > 0 ? settings.onWait(undefined) : undefined;
    const who = describeProcess(holder);
    if (Date.now() - since >= settings.wait)
      throw new FatalError(
        `${who} still has the lock '${name}' after ${formatDuration(settings.wait)}, which is the job's lockWait. Run again to resume`,
      );
    if (tries === 0) {
      log.info(`${reason}, which ${who} has`);
      await settings.onWait(reason);
    }
    await sleep(systemClock, LOOK_EVERY, stopping);
  }
}

/**
 * Resolves with who has the lock, or with nothing once it is taken. Nothing fences what a lock guards, so a holder that is
 * known to be alive keeps it although its lease has run out, as happens during a long synchronous call.
 */
async function takeUnlessHeld(
  { store, stopping }: Host,
  lease: Lease,
  patience: { looks: number },
  onWait: () => void,
): Promise<Holder | undefined> {
  for (;;) {
    const holding = await store.lanes.holding(lease.name);
    const holder = holding && holderOf(holding);
    // A lease of this process that stays expired while the event loop turns is one that an outage kept from being released.
    patience.looks = holding?.expired && holder!.pid === process.pid ? patience.looks + 1 : 0;
    if (holder && isAlive(holder) && patience.looks * LOOK_EVERY < LEASE_TIME / 2) return holder;
    try {
      await lease.take(onWait, stopping);
      return undefined;
    } catch (error) {
      if (!(error instanceof RunningElsewhereError)) throw error;
      if (holder) return holder;
    }
  }
}
