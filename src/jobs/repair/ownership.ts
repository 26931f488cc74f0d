import type { Logger } from 'pino';
import type { ChannelContext } from '../../core/channel.ts';
import { systemClock } from '../../core/clock.ts';
import { getValue, keys } from '../../core/keyspace.ts';
import { sharedOn } from '../../core/shared.ts';
import type { Store } from '../../core/store.ts';
import type { Change } from '../../engine/delivery.ts';
import { Lease } from '../../engine/lease.ts';
import type { Shape } from '../../engine/shape/shape.ts';
import { type Instance, latestInstance } from '../instance.ts';
import { loadUnits } from './units.ts';

export interface Ownership {
  latest: Instance | undefined;
  /** Above the token of each writer that the subject has had. */
  token: number;
  commit: (changes: Change[]) => Promise<void>;
}

/** Takes a subject's leases as an execution would, so that a process which has stalled can no longer commit. */
export async function asOwner<T>(
  store: Store,
  subject: string,
  log: Logger,
  work: (ownership: Ownership) => Promise<T>,
): Promise<T> {
  // Losing a lease needs no handler: the next commit fails.
  const leaseOn = (name: string): Lease => new Lease(store.lanes, name, () => {});
  const owner = leaseOn(subject);
  const leases = [owner];
  try {
    const onWait = (holder: string): void => log.info(`waiting to see whether ${holder} is still running the job`);
    await owner.take(onWait, new AbortController().signal);
    const latest = await latestInstance(store.state, subject);
    for (const { subject: name, instance, role } of await loadUnits(store.state, latest)) {
      const { lanes = [] } = (await getValue<Shape>(store.state, keys.shape(instance))) ?? {};
      for (const each of [...(role === 'step' ? [] : [name]), ...lanes.map((lane) => `${name}/${lane}`)]) {
        leases.push(leaseOn(each));
        await leases.at(-1)!.seize(owner);
      }
    }
    const token = Math.max(...leases.map((lease) => lease.token));
    return await work({ latest, token, commit: (changes) => store.lanes.commit(owner, { changes }) });
  } finally {
    for (const lease of leases.toReversed()) await lease.release();
  }
}

/** Lets `work` call channels outside any execution. */
export async function withChannelContext<T>(
  store: Store,
  settings: Pick<ChannelContext, 'log' | 'polling'>,
  work: (context: ChannelContext) => Promise<T>,
): Promise<T> {
  const ending = new AbortController();
  const shared = sharedOn(store, { clock: systemClock });
  try {
    return await work({ ...settings, shared, signal: ending.signal });
  } finally {
    ending.abort();
    await shared.end();
  }
}
