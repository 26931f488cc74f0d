import { setTimeout } from 'node:timers/promises';
import { keys, keysIn, withPrefix } from '../core/keyspace.ts';
import type { State, Store } from '../core/store.ts';
import type { Holder } from '../engine/holder.ts';
import { holderOf, isHolderAlive } from '../engine/lease.ts';
import { loadRecord } from './execution-record.ts';
import { latestInstance } from './instance.ts';

const LEAVING = { takes: 2000, lookEvery: 20 };

/** The next owner of the lease closes the record, so a live holder is this execution. */
export async function isStillRunning(store: Store, subject: string): Promise<boolean> {
  return (await liveHolder(store, subject)) !== undefined;
}

/** The process that has a lease, unless that has expired or the process is known to be dead. */
export async function liveHolder({ lanes }: Store, name: string): Promise<Holder | undefined> {
  const holding = await lanes.holding(name);
  return holding && isHolderAlive(holding) !== false ? holderOf(holding) : undefined;
}

/** The same, but an execution that has recorded its end gets a moment to give up its lease. */
export async function staysRunning(store: Store, subject: string): Promise<boolean> {
  for (let waited = 0; await isStillRunning(store, subject); waited += LEAVING.lookEvery) {
    const last = (await latestInstance(store.state, subject))?.lastExecution;
    if (last === undefined || waited >= LEAVING.takes) return true;
    if ((await loadRecord(store.state, last))?.status === 'running') return true;
    await setTimeout(LEAVING.lookEvery);
  }
  return false;
}

/** Whether a sink of the instance, or of one of its steps or partitions, may have a commit that the store has not applied. */
export async function hasCommitInDoubt(state: State, instance: string): Promise<boolean> {
  for await (const page of keysIn(state, withPrefix(keys.work(instance)), 2000))
    if (page.some((key) => key.endsWith('/prepared'))) return true;
  return false;
}
