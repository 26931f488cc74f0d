import type { Sink } from '../core/channel.ts';
import type { FlowPlan, LanePlan } from '../core/plan.ts';
import type { Results, Store } from '../core/store.ts';

/** Where a lane writes results that can't commit inside the store, their sink takes the place of its last stage. */
export function routeResults(plan: FlowPlan, results: Results): FlowPlan {
  const lanes = plan.lanes.map((lane) => {
    const collection = lane.stages.at(-1)?.component.results;
    const sink = collection && results.sink?.(collection);
    return sink ? withSink(lane, sink) : lane;
  });
  return { ...plan, lanes };
}

/** Where results are, unless they are in the store. */
export function resultsElsewhere({ location, results }: Store): string | undefined {
  return results.location === location ? undefined : results.location;
}

/** Where an execution's results went, unless the store has them open: its URL may hold what a location leaves out. */
export function resultsToOpen({ results }: Store, recorded: string | undefined): string | undefined {
  return recorded === results.location ? undefined : recorded;
}

/** The lane, which must end in a sink, with another in its place. */
export function withSink(lane: LanePlan, sink: Sink<unknown>): LanePlan {
  return {
    ...lane,
    stages: lane.output ? lane.stages : lane.stages.slice(0, -1),
    destination: { id: lane.destination!.id, identity: sink.identity },
    output: { columns: undefined, ...lane.output, sink },
  };
}
