import { redact } from '../../core/secrets.ts';
import type { PlanTree } from '../plan/children.ts';
import type { Plan, Step } from '../plan/plan.ts';
import { describeFlow, type FlowEdge, type FlowNode } from '../../core/describe-flow.ts';

/** A stage of a flow, or a step, a branch or a pause of a plan. */
export interface PlanNode extends FlowNode {
  /** For a step: what it runs. */
  description?: string;
  /** The flow or the job that a step runs, unless that depends on an outcome. */
  inner?: PlanGraph;
}

/** Each node comes after those that lead to it. */
export interface PlanGraph {
  nodes: PlanNode[];
  edges: FlowEdge[];
}

type Tail = Omit<FlowEdge, 'to'>;

/** The graph of a job that is one flow is that flow's. */
export function describePlan(tree: PlanTree): PlanGraph {
  if (tree.plan.onlyFlow) return describeFlow(tree.plan.onlyFlow);
  const graph: PlanGraph = { nodes: [], edges: [] };

  /** Draws a part behind these tails, and returns its own. */
  function draw(part: Plan, tails: Tail[]): Tail[] {
    if (part.kind === 'sequence') return part.parts.reduce((before, each) => draw(each, before), tails);
    if (part.kind === 'parallel')
      return part.parts.length === 0 ? tails : [...new Set(part.parts.flatMap((each) => draw(each, tails)))];
    const from = part.name;
    graph.nodes.push(part.kind === 'step' ? nodeOf(part, tree) : { id: from, kind: part.kind });
    graph.edges.push(...tails.map((tail) => ({ ...tail, to: from })));
    if (part.kind === 'branch')
      return Object.entries(part.targets).flatMap(([label, target]) => draw(target, [{ from, label }]));
    const handler = part.kind === 'step' ? part.settings.onFailure : undefined;
    return [{ from }, ...(handler ? draw(handler, [{ from, label: 'failed' }]) : [])];
  }

  draw(tree.plan.root, []);
  return graph;
}

function nodeOf({ name, work }: Step, { plan, children }: PlanTree): PlanNode {
  const [flow, child] = [work.kind === 'flow' ? plan.previews.get(name) : undefined, children.get(name)];
  const inner = flow ? describeFlow(flow) : child && describePlan(child);
  const description = work.description ?? (work.flow && !flow ? 'that depends on earlier outcomes' : undefined);
  return {
    id: name,
    kind: work.kind,
    ...(description && { description: redact(description) }),
    ...(inner && { inner }),
  };
}
