import type { ColumnType, Sink, Source } from './channel.ts';
import type { Component } from './component.ts';
import type { Partitioning } from './partition.ts';
import type { Retry } from './retry.ts';
import type { Shard, Sharding } from './shards.ts';
import type { SkipRule } from './skip.ts';

/** A finished flow, as the engine runs it. */
export interface FlowPlan {
  readonly kind: 'flow';
  /** Each comes after the lanes that feed it. */
  readonly lanes: readonly LanePlan[];
  /** The ids of what has left the flow, and whose state may be deleted. */
  readonly discards: readonly string[];
  /** Set while dead letters are replayed into an instance that has completed. It names what they add to its output. */
  readonly supplement?: string;
}

export interface LanePlan {
  /** The id of its input, or else of its first stage. */
  readonly name: string;
  /** Without one, the first stage fills the lane's chunks from its state. */
  readonly input?: Input | undefined;
  /** The names of the lanes that feed it. */
  readonly after: readonly string[];
  readonly stages: readonly Stage[];
  /** Set if it ends in a sink. */
  readonly destination?: Destination | undefined;
  /** Absent when the sink is in the store. The last stage then writes to it, and has the destination's id. */
  readonly output?: Output | undefined;
  /** Set if it runs once for each shard. `queue` is the id of the one that the user has given shards. */
  readonly shards?: (Sharding & { readonly queue: string }) | undefined;
  /** Set in its place on each of those copies, which `withShards` makes. */
  readonly shard?: Shard;
}

export interface Input {
  /** Names its checkpoint, its state and its counts. */
  readonly id: string;
  readonly source: Source<unknown>;
  /** A fixed number of records for each chunk. */
  readonly chunk?: number | undefined;
  /** Which records must be in one chunk. */
  readonly together?: Together | undefined;
  /** How many dead letters one drain may make, if it polls. */
  readonly skipLimit: number;
  /** Which of its records a finite run may pass over as bad. */
  readonly skipRules: readonly SkipRule[];
  /** Set if it gives one partition of the records that `skipRules` are about. */
  readonly isPart?: boolean;
  readonly retry?: Retry | undefined;
  readonly polling?: Polling;
  readonly partitions?: Partitioning | undefined;
}

export interface Together {
  readonly by: ((record: unknown) => unknown) | undefined;
  readonly endsWith: ((record: unknown) => unknown) | undefined;
  readonly maxGroup: number;
}

export interface Polling {
  readonly every: number;
  readonly pageSize: number;
  /** How many failures in a row, at one stage, pause the flow. */
  readonly pauseAfter: number;
}

export interface Destination {
  /** Names its marker, its prepared record and its counts. */
  readonly id: string;
  readonly identity: string;
}

export interface Output {
  readonly sink: Sink<unknown>;
  readonly columns: Readonly<Record<string, ColumnType>> | undefined;
  readonly findColumns?: Source<unknown>['findColumns'] | undefined;
  readonly retry?: Retry | undefined;
}

export interface Stage {
  /** The ends of a queue share one id, and so its state and counts. */
  readonly id: string;
  readonly component: Component;
  /** For each split that is open at the stage's input, or that it opens: whether an aggregate after it closes it. */
  readonly aggregated: readonly boolean[];
  /** The ids of the stages that have opened those splits. */
  readonly splits: readonly string[];
  readonly depth: number;
  /** Whether splits are open before it, and end there. */
  readonly flattens?: boolean;
  /** Whether the next stage takes its failed messages. */
  readonly isCaught?: boolean;
  /** Whether it feeds a branch. It gets what the fan-out before it has set aside for it, and the chunk passes it by. */
  readonly aside?: boolean;
  /** Set for a fan-out. */
  readonly outlets?: Outlets;
}

export interface Outlets {
  readonly branches: readonly Outlet[];
  /** As `Stage.aggregated`, for what the fan-out passes on in its own lane. */
  readonly onward: readonly boolean[];
}

export interface Outlet {
  /** The id of the branch's queue. */
  readonly id: string;
  readonly label: string | undefined;
  readonly aggregated: readonly boolean[];
  /** Whether it leads back into the flow, together with the others that do. */
  readonly rejoins: boolean;
}

export function inputsOf({ lanes }: FlowPlan): Input[] {
  return lanes.flatMap(({ input }) => input ?? []);
}

export function isPartitioned({ lanes }: FlowPlan): boolean {
  return lanes.some(({ input }) => input?.partitions);
}

/** Whether the flow has no end. */
export function isPolling({ lanes }: FlowPlan): boolean {
  return lanes.some(({ input }) => input?.polling);
}
