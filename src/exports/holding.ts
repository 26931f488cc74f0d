export type { AggregateOptions, Group, ReducedGroup } from '../components/aggregate.ts';
export {
  type ChunkContext,
  type ChunkHandler,
  chunkOperator,
  type OperatorState,
} from '../components/chunk-operator.ts';
export type { Delay, DelayOptions } from '../components/delay.ts';
export { type CursorOptions, from, type FromOptions } from '../components/from/from.ts';
export type { Messages } from '../components/from/stream.ts';
export type { AggregateByOptions, KeyedGroup, Windowed, WindowOptions } from '../components/keyed/aggregate-by.ts';
export type { BatchOptions } from '../components/keyed/batch.ts';
export type { DedupeOptions } from '../components/keyed/dedupe.ts';
export type { ReleaseReason } from '../components/keyed/gatherer.ts';
export type { ReduceOptions } from '../components/keyed/reducer.ts';
export type { ResequenceOptions } from '../components/keyed/resequence.ts';
export type { TimeWindow } from '../components/keyed/windows.ts';
export type { Chunk } from '../core/chunk.ts';
export type { Component, StageContext } from '../core/component.ts';
export { observeResults } from '../jobs/read-results.ts';
