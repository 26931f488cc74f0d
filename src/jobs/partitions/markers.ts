import type { SinkContext } from '../../core/channel.ts';
import type { Partition } from '../../core/partition.ts';
import type { FlowPlan, LanePlan, Output } from '../../core/plan.ts';
import type { Store } from '../../core/store.ts';
import { disagreement, loadDelivered, markerOf } from '../../engine/delivery.ts';
import type { Unit } from '../plan/run-flow.ts';
import { CONSOLIDATION, type Index, loadDivision, unitOfPartition } from './stored-plan.ts';

/** A partition's marker is in its step's family, so that `reset` forgets it with the others. */
function markerIn(step: Unit, index: Index, sink: string): Pick<SinkContext, 'lane' | 'family'> {
  const { lane, family } = markerOf(step, sink);
  return { lane: `${lane}/${index}`, family };
}

/** A lane's output, as a partition writes to it, or with none, the consolidation. */
export function outputOf({ output, destination }: LanePlan, step: Unit, partition?: Partition): Output {
  const { sink } = output!;
  const marker = markerIn(step, partition?.index ?? CONSOLIDATION, destination!.id);
  return {
    ...output!,
    sink: { ...sink, openWriter: (context) => sink.openWriter({ ...context, ...marker, partition }) },
  };
}

/** For a step that has completed: throws if a sink no longer has the commits of its partitions. */
export async function checkPartitionMarkers(store: Store, { lanes }: FlowPlan, step: Unit): Promise<void> {
  const { count = 0, consolidated = [] } = (await loadDivision(store.state, step)) ?? {};
  for (const { output, destination } of lanes) {
    if (!destination || !output?.sink.readMarker) continue;
    const indexes: Index[] = consolidated.includes(destination.id) ? [CONSOLIDATION] : [...Array(count).keys()];
    for (const index of indexes) {
      const { sequence } = await loadDelivered(
        { store, instance: unitOfPartition(step, index).instance },
        destination.id,
      );
      const marker = await output.sink.readMarker(markerIn(step, index, destination.id).lane);
      if (marker !== sequence) throw disagreement(destination.identity, marker, store.location, sequence);
    }
  }
}
