import type { ColumnType, Sink, Source } from './channel.ts';
import type { Component } from './component.ts';

/** A finished flow, as the engine runs it. */
export interface FlowPlan {
  readonly kind: 'flow';
  readonly input: Input;
  /** The first lane reads the input. Each later one is fed by its first stage, from a queue. */
  readonly lanes: readonly LanePlan[];
  /** The identity of its sink. */
  readonly destination: string;
}

export interface Input {
  readonly source: Source<unknown>;
  /** A fixed number of records for each chunk. */
  readonly chunk?: number | undefined;
  /** How many bad records a finite run may pass over. */
  readonly skipLimit: number;
  readonly polling?: Polling;
}

export interface Polling {
  readonly every: number;
  readonly pageSize: number;
  /** How many failures in a row, at one stage, pause the flow. */
  readonly pauseAfter: number;
}

export interface LanePlan {
  readonly name: string;
  readonly stages: readonly Stage[];
  /** Absent when the last stage writes to the store. */
  readonly output?: Output;
}

export interface Output {
  readonly sink: Sink<unknown>;
  readonly columns: Readonly<Record<string, ColumnType>> | undefined;
  readonly findColumns?: Source<unknown>['findColumns'] | undefined;
}

export interface Stage {
  /** The two ends of a queue share one id, and so its state and counts. */
  readonly id: string;
  readonly component: Component;
  /** For each split that is open at the stage's input, or that it opens: whether an aggregate closes it. */
  readonly aggregated: readonly boolean[];
  readonly depth: number;
}
