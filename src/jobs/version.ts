import { hash } from 'node:crypto';
import { type FlowPlan, inputsOf } from '../core/plan.ts';
import { shapeOf } from '../engine/shape/shape.ts';

/**
 * Equal in two processes if they have the same stages and functions, between the same sources and sinks.
 * `resultsAt` is as `resultsElsewhere` gives it.
 */
export function versionOf(flows: Iterable<FlowPlan>, resultsAt: string | undefined): string {
  const facts = [...flows].map((flow) => [
    shapeOf(flow),
    inputsOf(flow).map(({ source }) => source.identity),
    flow.lanes.some(({ stages }) => stages.at(-1)?.component.results) ? resultsAt : undefined,
  ]);
  return hash('sha256', JSON.stringify(facts)).slice(0, 8);
}
