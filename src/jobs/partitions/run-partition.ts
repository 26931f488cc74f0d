import { FatalError, RunningElsewhereError } from '../../core/errors.ts';
import type { FlowPlan } from '../../core/plan.ts';
import type { FlowRun } from '../../engine/flow-run.ts';
import { Lease } from '../../engine/lease.ts';
import type { Host, Unit } from '../plan/run-flow.ts';
import { Stopper } from '../stopper.ts';
import { partitionFlow } from './partition-flow.ts';
import { runWithinSkipLimits } from './shared-skips.ts';
import { doneChange, loadDivision, loadDone, loadPartition, unitOfPartition } from './stored-plan.ts';

/** Any thread or process that has the store. It needs no lease on the job. */
export type PartitionHost = Omit<Host, 'owner'>;

/** `taken`: another, who is alive, has its lease. */
export type PartitionEnd = 'completed' | 'taken';

/**
 * Runs one partition of a step from its last commit, under its own lease, by the stored plan. `flow` is the step's, and
 * must be built anew for each call. It rejects as `runFlow` does.
 */
export async function runPartition(
  host: PartitionHost,
  step: Unit,
  index: number,
  flow: FlowPlan,
  onStart?: (run: FlowRun) => void,
): Promise<PartitionEnd> {
  const { state } = host.store;
  return withLease(host, unitOfPartition(step, index), async (owned, unit) => {
    const [division, partition] = await host.outages.outlast(
      () => Promise.all([loadDivision(state, step), loadPartition(state, step, index)]),
      host.stopping,
    );
    if (!division || !partition) throw new FatalError(`the store has no plan for a partition with the index ${index}`);
    const { id } = partition;
    const shownAs = host.shownAs && { shownAs: { ...host.shownAs, partition: id } };
    const named = { ...owned, ...shownAs, log: host.log.child({ partition: id }) };
    return runWithinSkipLimits(named, step, unit, partitionFlow(flow, step, division, partition), onStart);
  });
}

/** Whoever finds it taken has other work to do, and asks again. */
function giveWay(holder: string): never {
  throw new RunningElsewhereError(`${holder} may still be running it`);
}

/** Does a unit's work unless it is done or taken, and then stores that it is done. */
export async function withLease(
  host: PartitionHost,
  unit: Unit,
  work: (host: Host, unit: Unit) => Promise<{ fingerprints: Record<string, string> }>,
): Promise<PartitionEnd> {
  const { store, outages } = host;
  const stopper = new Stopper(host);
  const { stopping, signal } = stopper;
  let lost: RunningElsewhereError | undefined;
  const owner = new Lease(store.lanes, unit.subject, (error) => {
    lost = error;
    stopper.stop(0);
  });
  try {
    const isOwn = await outages
      .outlast(() => owner.take(giveWay, stopping), stopping)
      .then(
        () => true,
        (error: unknown) => (error instanceof RunningElsewhereError ? false : Promise.reject(error)),
      );
    if (!isOwn) return 'taken';
    if (await outages.outlast(() => loadDone(store.state, unit), stopping)) return 'completed';
    const { fingerprints } = await work({ ...host, owner, stopping, signal }, unit);
    await outages.outlast(() => store.lanes.commit(owner, { changes: [doneChange(unit, { fingerprints })] }), signal);
    return 'completed';
  } catch (error) {
    throw lost ?? error;
  } finally {
    stopper.dispose();
    await owner.release();
  }
}
