import { hash } from 'node:crypto';
import { inspect } from 'node:util';
import { RefusedError } from '../../core/errors.ts';
import type { FlowPlan, Stage } from '../../core/plan.ts';
import { withShards } from '../../core/shards.ts';

/** What stored state needs to know of the flow that has left it. */
export interface Shape {
  lanes: string[];
  /** The first is the flow's first source. */
  nodes: Node[];
}

/** A source, a stage or a sink. */
export interface Node {
  id: string;
  kind: string;
  /** The ids of those that pass it messages. */
  after: string[];
  isNamed: boolean;
  /** A digest of what defines it, or a sink's identity. */
  signature?: string;
  /** Whether it may keep messages, whether it does so only by parking them, and whether its other state matters. */
  holds?: boolean;
  parks?: boolean;
  remembers?: boolean;
  copies?: boolean;
  /** For each sharded lane that it is in: how many shards there are, and a digest of their key. */
  shards?: [count: number, key: string][];
  /** The splits that are open at it, each with whether an aggregate waits for its parts. */
  splits: [id: string, isAggregated: boolean][];
}

export const SOURCE = 'source';
export const SINK = 'sink';

export function shapeOf(flow: FlowPlan): Shape {
  const nodes = new Map<string, Node>();
  for (const { input, stages, destination, shards } of flow.lanes) {
    let last: string | undefined;
    const add = (node: Omit<Node, 'after'>): void => {
      if (!nodes.has(node.id)) nodes.set(node.id, { after: [], ...node });
      const added = nodes.get(node.id)!;
      if (last !== undefined) added.after.push(last);
      if (shards) (added.shards ??= []).push([shards.count, digest(shards.key?.parts.map(({ field }) => field))]);
    };
    if (input) add({ id: input.id, kind: SOURCE, isNamed: true, splits: [] });
    last = input?.id;
    for (const stage of stages.filter(({ id }) => id !== destination?.id)) {
      add(nodeOf(stage));
      if (!stage.aside) last = stage.id;
    }
    if (destination)
      add({ id: destination.id, kind: SINK, isNamed: true, signature: destination.identity, splits: [] });
    // Only the end of a stage that begins a lane has its name.
    if (!input) Object.assign(nodes.get(stages[0]!.id)!, traitsOf(stages[0]!));
  }
  return { lanes: withShards(flow).lanes.map(({ name }) => name), nodes: [...nodes.values()] };
}

/** The most shards that may have state of the node. */
export function shardCountOf({ shards = [] }: Node): number {
  return Math.max(1, ...shards.map(([count]) => count));
}

export function otherShape(): RefusedError {
  return new RefusedError(
    "this module's flow is not the one that the job's source last ran with, so it can't run its shards. Give all workers the same module",
  );
}

function nodeOf(stage: Stage): Omit<Node, 'after'> {
  const { id, splits, aggregated } = stage;
  return { id, ...traitsOf(stage), splits: splits.map((split, depth) => [split, aggregated[depth]!]) };
}

function traitsOf({ component }: Stage): Omit<Node, 'id' | 'after' | 'splits'> {
  const { kind, name, definedBy, holds, parks, remembers, copies } = component;
  return {
    kind,
    isNamed: name !== undefined,
    ...(definedBy !== undefined && { signature: digest(definedBy) }),
    ...(holds && { holds }),
    ...(parks && !holds && { parks }),
    ...(remembers && { remembers }),
    ...(copies && { copies }),
  };
}

function digest(definedBy: unknown): string {
  const text = [definedBy]
    .flat()
    .map((part) => (typeof part === 'function' ? String(part) : inspect(part)))
    .join();
  return hash('sha256', text).slice(0, 12);
}

/** All that lie before and after each node of a shape. */
export class Graph {
  readonly nodes: readonly Node[];
  readonly #byId: Map<string, Node>;

  constructor({ nodes }: Shape) {
    this.nodes = nodes;
    this.#byId = new Map(nodes.map((node) => [node.id, node]));
  }

  get(id: string): Node | undefined {
    return this.#byId.get(id);
  }

  before(node: Node): Node[] {
    return reach(node, ({ after }) => after.map((id) => this.#byId.get(id)!));
  }

  /** Those whose ids begin with this one's. */
  branchesOf({ id }: Node): Node[] {
    return this.nodes.filter((node) => node.id.startsWith(`${id}.`));
  }

  /** Those that its id begins with, nearest first. */
  fanOutsAround(node: Node): Node[] {
    return this.before(node).filter(({ id, kind }) => kind !== SOURCE && node.id.startsWith(`${id}.`));
  }

  after(node: Node): Node[] {
    return reach(node, ({ id }) => this.nodes.filter(({ after }) => after.includes(id)));
  }
}

function reach(from: Node, next: (node: Node) => Node[]): Node[] {
  const found = new Set(next(from));
  for (const node of found) for (const other of next(node)) found.add(other);
  return [...found];
}
