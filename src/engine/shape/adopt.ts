import { encode } from '../../core/codec.ts';
import { keys, removeUnder } from '../../core/keyspace.ts';
import { homeOf, instanceOfShard } from '../../core/shards.ts';
import { loadCheckpoints, refuseOtherDestination, refuseOtherSource } from '../checkpoint.ts';
import { type Change, Delivery } from '../delivery.ts';
import type { Lease } from '../lease.ts';
import type { RunContext } from '../run-context.ts';
import { OrphanCheck } from './orphans.ts';
import { type Shape, shardCountOf } from './shape.ts';

const DELETE_AT_ONCE = 5000;

/** Makes the flow's shape the instance's, or refuses it. `leases` are by lane, and are all held. */
export async function changeShape(
  run: RunContext,
  leases: ReadonlyMap<string, Lease>,
  stored: Shape | undefined,
  shape: Shape,
): Promise<void> {
  const lease = leases.get(run.plan.lanes[0]!.name)!;
  const changes: Change[] = [[keys.shape(run.instance), encode(shape)]];
  if (stored) {
    await settleDoubts(run, leases, stored);
    const checkpoints = await loadCheckpoints(run.store.state, run.instance);
    await new OrphanCheck(run, checkpoints, stored, shape).run();
    // A flow that is refused must leave the shape as it was, so that the earlier one can go on.
    refuseOtherSource(checkpoints, run.plan);
    refuseOtherDestination(checkpoints, run.plan);
    const commit = (removals: Change[]): Promise<void> => run.store.lanes.commit(lease, { changes: removals });
    for (const node of stored.nodes.filter(({ id }) => run.plan.discards.includes(id))) {
      const { id } = node;
      for (let shard = 0; shard < shardCountOf(node); shard++) {
        const home = instanceOfShard(run.instance, shard);
        await removeUnder(run.store.state, keys.stage(home, id), commit, DELETE_AT_ONCE);
        changes.push([keys.prepared(home, id), undefined]);
      }
      const { source, hasEnded: _, ...rest } = checkpoints.find(({ lane }) => lane === id) ?? {};
      if (source) changes.push([keys.checkpoints(run.instance) + id, encode(rest)]);
    }
  }
  // Until a chunk has committed, nothing depends on a first shape.
  await run.store.lanes.commit(lease, { changes, isFleeting: !stored });
}

/** A commit in doubt may belong to another lane now, so it is settled before any lane starts. */
async function settleDoubts(run: RunContext, leases: ReadonlyMap<string, Lease>, stored: Shape): Promise<void> {
  const { plan, store, signal } = run;
  for (const lane of plan.lanes) {
    const { name, destination, output } = lane;
    const home = homeOf(run, lane);
    // Another sink under the same id knows nothing of that commit, and the change may yet be refused.
    if (!destination || stored.nodes.find(({ id }) => id === destination.id)?.signature !== destination.identity)
      continue;
    const key = keys.prepared(home.instance, destination.id);
    const [prepared] = await store.state.get([key]);
    if (prepared === undefined) continue;
    const lease = leases.get(name)!;
    if (output) await (await Delivery.recover(home, lease, destination.id, output, { signal })).close(false);
    else await store.lanes.commit(lease, { changes: [[key, undefined]] });
  }
}
