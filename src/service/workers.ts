import type { Store } from '../core/store.ts';
import { loadRecord } from '../jobs/execution-record.ts';
import { liveHolder } from '../jobs/inspect.ts';
import { loadPlan, loadUndone, unitOfPartition } from '../jobs/partitions/stored-plan.ts';
import { loadPartStates, unitOfStep } from '../jobs/plan/part-state.ts';
import type { Offer } from '../jobs/plan/placement.ts';
import { describeReplica, isPresent, isReplicaIn } from '../jobs/schedule/presence.ts';
import { agendaBoard } from './board.ts';
import { rosterBoard } from './roster.ts';
import type { WorkerStatus } from './service.ts';

/** The live workers on a store, in the order in which they joined, and what each has. It changes nothing. */
export async function listWorkers(store: Store): Promise<WorkerStatus[]> {
  const [members, agendas] = await Promise.all([rosterBoard(store.records).read(), agendaBoard(store.records).read()]);
  const present = await Promise.all([...members.keys()].map((id) => isPresent(store, id)));
  const workers = [...members]
    .filter((_, at) => present[at])
    .map(([id, { labels, joinedAt, isDraining = false, misfits = {} }]): WorkerStatus => ({
      id,
      name: describeReplica(id),
      labels: [...labels],
      joinedAt: new Date(joinedAt),
      isDraining,
      lanes: [],
      leaves: Object.entries(misfits).map(([job, reason]) => ({ job, reason })),
    }));
  const byId = new Map(workers.map((worker) => [worker.id, worker]));
  for (const [job, { runs }] of agendas)
    for (const { claim, isEndless, shards } of runs) {
      if (claim) byId.get(claim.replica)?.lanes.push({ job, kind: isEndless ? 'flow' : 'execution' });
      for (const [name, lane] of Object.entries(shards?.lanes ?? {}))
        if (lane.claim) byId.get(lane.claim.replica)?.lanes.push({ job, kind: 'shard', name });
      for (const offer of claim?.offers ?? []) await addPartitions(store, offer, workers);
    }
  return workers;
}

/** Only their leases tell who has them. */
async function addPartitions(store: Store, { job, execution, step }: Offer, workers: WorkerStatus[]): Promise<void> {
  const { state } = store;
  const record = await loadRecord(state, execution);
  if (!record) return;
  const { subject, instance } = record;
  const part = (await loadPartStates(state, instance)).get(step) ?? { name: step, round: 0 };
  const unit = unitOfStep({ subject, instance, markerName: subject }, part);
  const undone = await loadUndone(state, unit, (await loadPlan(state, unit))?.partitions ?? []);
  const holders = await Promise.all(undone.map(({ index }) => liveHolder(store, unitOfPartition(unit, index).subject)));
  for (const [at, { id }] of undone.entries()) {
    const holder = holders[at];
    const worker = holder && workers.find((each) => isReplicaIn(each.id, holder));
    worker?.lanes.push({ job, kind: 'partition', name: step ? `${step}/${id}` : id });
  }
}
