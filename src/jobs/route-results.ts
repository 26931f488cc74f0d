import type { FlowPlan } from '../core/plan.ts';
import type { Results } from '../core/store.ts';

/** If the flow writes results that can't commit inside the store, their sink takes the place of its last stage. */
export function routeResults(plan: FlowPlan, results: Results): FlowPlan {
  const { name, stages } = plan.lanes.at(-1)!;
  const collection = stages.at(-1)?.component.results;
  const sink = collection && results.sink?.(collection);
  if (!sink) return plan;
  const lane = { name, stages: stages.slice(0, -1), output: { sink, columns: undefined } };
  return { ...plan, destination: sink.identity, lanes: plan.lanes.with(-1, lane) };
}
