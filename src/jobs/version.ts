import { hash } from 'node:crypto';
import { type FlowPlan, inputsOf } from '../core/plan.ts';
import { shapeOf } from '../engine/shape/shape.ts';

/** Equal in two processes if they have the same stages and functions, between the same sources and sinks. */
export function versionOf(flows: Iterable<FlowPlan>): string {
  const facts = [...flows].map((flow) => [shapeOf(flow), inputsOf(flow).map(({ source }) => source.identity)]);
  return hash('sha256', JSON.stringify(facts)).slice(0, 8);
}
