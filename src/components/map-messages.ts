import PQueue from 'p-queue';
import { concatMap, finalize, map, type OperatorFunction, pipe } from 'rxjs';
import type { Chunk } from '../core/chunk.ts';
import type { Component, StageContext } from '../core/component.ts';
import type { Caught } from '../core/fault.ts';
import type { StageKey } from '../core/partition.ts';
import type { KeyField } from '../core/partition-key.ts';
import { option } from '../core/options.ts';
import type { RemoteWorkers } from '../core/remote.ts';
import { StageOutput } from '../core/stage-output.ts';
import { Admission } from './admission.ts';
import { Caller, type CallOptions, callOptions, type CallSettings, type MessageFunction } from './caller.ts';
import { ChunkCalls } from './chunk-calls.ts';
import type { Executor } from './executor.ts';
import { ignoresContext } from './ignores-context.ts';
import { type KeyOf, keyOfOption } from './key-of.ts';
import { type Emit, Outcomes } from './outcome.ts';
import { DEFAULT_LIMIT, Lot, type LotLimits, type LotSettings } from './parking/lot.ts';
import { Parking } from './parking/parking.ts';
import { placed, remoteOption } from './remote/placed.ts';
import { Turns } from './turns.ts';

export interface ConcurrentOptions extends CallOptions {
  /** How many calls may run at once. The default is 1, or the consumers of the queue in front. Order is kept. */
  concurrency?: number;
}

/** For a stage that calls a function for each message. `Fallback` is what may stand in for the function's result. */
export interface StageOptions<T = never, Fallback = never> extends ConcurrentOptions {
  /** Runs the function on this many worker threads, each of which imports the flow module and builds the flow again. */
  threads?: number;
  /** Sends the calls to these workers, such as `amqp(url).workers()`. `concurrency` is then for each of them. */
  remote?: RemoteWorkers;
  /** Gives the result for a message whose last attempt has failed. If it throws, the message fails with that error. */
  fallback?: MessageFunction<Caught<T>, Fallback>;
  /** At this many parked messages, what comes before the stage waits. Default 100,000. */
  maxParked?: number;
}

export interface MapOptions<T = never, Fallback = never> extends StageOptions<T, Fallback> {
  /** Messages with the same key are called one after another, in their order. Those of different keys run at once. */
  orderBy?: KeyOf<T>;
}

/** What a queue sets for the stages behind it. */
export interface QueueSettings extends Pick<CallSettings, 'consumers' | 'rate'> {
  maxConsumers?: number | undefined;
}

export const concurrentOptions = { ...callOptions, concurrency: option.optional(option.wholeNumber(1)) };

export const lotLimitOption = option.withDefault(option.wholeNumber(1), DEFAULT_LIMIT);

export const stageOptions = {
  ...concurrentOptions,
  threads: option.optional(option.wholeNumber(1)),
  remote: remoteOption,
  fallback: option.optional(option.function),
  maxParked: lotLimitOption,
};

export const mapOptions = { ...stageOptions, orderBy: option.optional(keyOfOption) };

/** Each parked key may run as many calls as the stage, and all of them together this many, if that is more. */
const PARKED_CALLS = 64;

/** For how many rounds of its calls a parked key goes on while its first message is not through. */
const PARKED_ROUNDS = 100;

/** For each slot, this many messages may wait for an earlier one of their key, while others are looked for. */
const BLOCKED_PER_SLOT = 64;

/** What a pattern does with each message. */
export interface Mapper<In, Result> {
  kind: string;
  fn: MessageFunction<In, Result>;
  emit: Emit<In, Result>;
  /** What a thread sends back for a result, where that is not all of it. */
  portable?: (result: Result) => unknown;
}

export interface MapSettings<Result> extends CallSettings {
  concurrency: number | undefined;
  orderBy?: ((message: unknown) => unknown) | undefined;
  lot: LotSettings<Result>;
  parksEagerly?: boolean;
  /** The consumers for which the messages that it parks are a backlog. */
  feeds?: CallSettings['consumers'];
}

/** A stage that calls a function once for each message, across chunks, and emits in the order of its input. */
export function mapMessages<In, Result>(
  { kind, fn, emit, portable }: Mapper<In, Result>,
  options: MapOptions<In, unknown> | undefined,
  queue: QueueSettings,
): Component<In> {
  option.function(fn, `the first argument of ${kind}()`);
  const { name, maxParked, ...settings } = option.object(mapOptions)(options, `${kind}()`);
  const { work, executorIn } = placed(kind, fn, settings, portable);
  const lot = lotLimits(maxParked, settings.threads ?? settings.concurrency ?? queue.maxConsumers);
  return {
    kind,
    name,
    definedBy: fn,
    calls: true,
    ignoresContext: ignoresContext(fn) && !settings.fallback,
    parks: true,
    orderKey: orderKeyOf(options),
    ...(work && { work }),
    operator: (context) => mapOperator(context, executorIn(context), emit, { ...settings, ...queue, lot }),
  };
}

/** For options that have been checked. */
export function orderKeyOf({ orderBy }: { orderBy?: unknown } = {}): StageKey | undefined {
  return orderBy === undefined ? undefined : { parts: [{ field: orderBy as KeyField }] };
}

export function lotLimits(limit: number, slotsPerLine: number = 1, rounds: number = PARKED_ROUNDS): LotLimits {
  return { limit, slots: Math.max(slotsPerLine, PARKED_CALLS), slotsPerLine, window: slotsPerLine * rounds };
}

export function mapOperator<In, Result>(
  context: StageContext,
  executor: Executor<In, Result>,
  emit: Emit<In, Result>,
  settings: MapSettings<Result>,
): OperatorFunction<Chunk<In>, Chunk> {
  const { concurrency, consumers, orderBy, parksEagerly = false } = settings;
  const caller = new Caller(context, executor.fn, { ...settings, onlyReads: executor.onlyReads });
  const pool = new PQueue({ concurrency: concurrency ?? 1 });
  const admission = new Admission(pool);
  const lot = new Lot(context, caller, settings.lot);
  const parking = new Parking(lot, pool, context.clock, parksEagerly);
  const stopFeeding = settings.feeds?.include(lot);
  const turns = orderBy && new Turns(orderBy, pool);
  const widths = executor.width ?? (concurrency === undefined ? consumers?.changes : undefined);
  const scaling = widths?.subscribe((count) => {
    pool.concurrency = count;
    admission.refill();
  });
  // Enough calls wait to refill every slot, and no more, so that a stop has little to finish.
  const hasRoom = (): boolean =>
    admission.isEmpty && pool.size < pool.concurrency && (turns?.blocked ?? 0) < pool.concurrency * BLOCKED_PER_SLOT;
  context.limitIntake(() => (hasRoom() ? Infinity : 0));
  pool.on('active', () => hasRoom() && context.roomChanged());
  pool.on('idle', () => context.roomChanged());
  return pipe(
    map((chunk: Chunk<In>) => new ChunkCalls(chunk, { caller, pool, admission, parking, turns })),
    concatMap(async (calls) => {
      await calls.ended;
      const outcomes = new Outcomes(new StageOutput(context, calls.chunk.ledger), emit);
      calls.collect(outcomes);
      lot.release(outcomes);
      return outcomes.output;
    }),
    finalize(() => {
      scaling?.unsubscribe();
      stopFeeding?.();
      pool.pause();
      pool.clear();
      lot.close();
      executor.close?.();
    }),
  );
}
