import type { FlowPlan, LanePlan } from './plan.ts';
import { redact } from './secrets.ts';

export interface FlowNode {
  /** As counts and dead letters name the stage. */
  id: string;
  /** `read`, `poll`, `write`, or the pattern, such as `transform`. */
  kind: string;
  /** For a source or a sink: where it points. */
  place?: string;
}

export interface FlowEdge {
  from: string;
  to: string;
  /** The name of the branch that begins here. */
  label?: string;
}

/** A flow as a graph. Each node comes after those that lead to it. */
export interface FlowGraph {
  nodes: FlowNode[];
  edges: FlowEdge[];
}

type Tail = Omit<FlowEdge, 'to'>;

export function describeFlow({ lanes }: FlowPlan): FlowGraph {
  const nodes = new Map<string, FlowNode>();
  const edges: FlowEdge[] = [];
  /** The queue at the start of a branch is not of the user's making, so the branch is drawn from its fan-out. */
  const branches = new Map<string, Tail>();
  for (const { id, outlets } of lanes.flatMap(({ stages }) => stages))
    for (const { id: queue, label } of outlets?.branches ?? [])
      branches.set(queue, { from: id, ...(label !== undefined && { label: decodeURIComponent(label) }) });

  for (const lane of lanes) {
    let tail = branches.get(lane.name);
    for (const node of nodesOf(lane).filter(({ id }) => !branches.has(id))) {
      // Where lanes meet they share an id, and the lane that goes on comes last.
      nodes.delete(node.id);
      nodes.set(node.id, node);
      if (tail) edges.push({ ...tail, to: node.id });
      tail = { from: node.id };
    }
  }
  return { nodes: [...nodes.values()], edges };
}

function nodesOf({ input, stages, destination }: LanePlan): FlowNode[] {
  return [
    ...(input ? [{ id: input.id, kind: input.polling ? 'poll' : 'read', place: redact(input.source.identity) }] : []),
    ...stages.filter(({ id }) => id !== destination?.id).map(({ id, component: { kind } }) => ({ id, kind })),
    ...(destination ? [{ id: destination.id, kind: 'write', place: redact(destination.identity) }] : []),
  ];
}
