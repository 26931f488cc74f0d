import { randomUUID } from 'node:crypto';
import { changeRecord } from '../core/change-record.ts';
import { RefusedError, RunningElsewhereError } from '../core/errors.ts';
import { keys } from '../core/keyspace.ts';
import type { LanePlan } from '../core/plan.ts';
import { Lease } from './lease.ts';
import type { RunContext } from './run-context.ts';

/** Who last began to read a source whose state lies outside all instances. */
interface Claim {
  job: string;
  instance: string;
  /** The name of its lane's lease, and where that lane keeps a commit in doubt. */
  lease: string;
  prepared: string | undefined;
  /** Each start changes the record, so of two that race one loses. */
  nonce: string;
}

/** Makes the lane, whose lease is held, the only one that can commit changes to its source's state. */
export async function becomeSoleReader(run: RunContext, { input, destination }: LanePlan, lease: Lease): Promise<void> {
  if (input?.source.keyPrefix === undefined) return;
  const { job, instance, store } = run;
  const key = `${input.source.keyPrefix}reader`;
  const prepared = destination && keys.prepared(instance, destination.id);
  const claim: Claim = { job, instance, lease: lease.name, prepared, nonce: randomUUID() };
  await changeRecord(store.records, key, Infinity, async (found) => {
    if (found !== undefined) await takeFrom(run, JSON.parse(found) as Claim, claim, input.source.identity);
    return JSON.stringify(claim);
  });
}

async function takeFrom({ store, stopping, log }: RunContext, last: Claim, claim: Claim, what: string): Promise<void> {
  if (last.lease !== claim.lease) {
    // Taking its lease fences a reader that has only stalled.
    const lease = new Lease(store.lanes, last.lease, () => {});
    try {
      await lease.take((holder) => log.info(`waiting to see whether ${holder} is still reading ${what}`), stopping);
    } catch (error) {
      if (!(error instanceof RunningElsewhereError)) throw error;
      throw new RunningElsewhereError(`${what} has one reader at a time, and the job ${last.job} is reading it`);
    } finally {
      await lease.release();
    }
  }
  if (last.instance === claim.instance || last.prepared === undefined) return;
  const [prepared] = await store.state.get([last.prepared]);
  if (prepared === undefined) return;
  throw new RefusedError(
    `the job ${last.job} was cut off while it wrote messages from ${what}, and only its sink knows whether they arrived. ` +
      `Resume that job once, or accept that they may be repeated with: millrace reset ${last.job}`,
  );
}
