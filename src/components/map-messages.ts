import PQueue from 'p-queue';
import { concatMap, finalize, map, pipe } from 'rxjs';
import { type Chunk, WEIGH_EVERY } from '../core/chunk.ts';
import type { Component, StageContext } from '../core/component.ts';
import { option } from '../core/options.ts';
import { isNote, type Origin } from '../core/origin.ts';
import { StageOutput } from '../core/stage-output.ts';
import {
  Caller,
  type CallOptions,
  callOptions,
  type CallSettings,
  isRecordError,
  type MessageFunction,
} from './caller.ts';

export interface MapOptions extends CallOptions {
  /** How many calls may run at once. The default is 1, or the consumers of the queue in front. Order is kept. */
  concurrency?: number;
}

/** What a queue sets for the stages behind it. */
export type QueueSettings = Pick<CallSettings, 'consumers' | 'rate'>;

export const mapOptions = { ...callOptions, concurrency: option.optional(option.wholeNumber(1)) };

/** Puts what a function gave for a message into the output. */
type Emit<In, Result> = (output: StageOutput, result: Result, message: In, origin: Origin) => void;

class Failed {
  readonly error: unknown;

  constructor(error: unknown) {
    this.error = error;
  }
}

/** A stage that calls a function once for each message, across chunks, and emits in the order of its input. */
export function mapMessages<In, Result>(
  kind: string,
  fn: MessageFunction<In, Result>,
  emit: Emit<In, Result>,
  options: MapOptions | undefined,
  queue: QueueSettings,
): Component<In> {
  option.function(fn, `the first argument of ${kind}()`);
  const { name, concurrency, ...settings } = option.object(mapOptions)(options, `${kind}()`);
  return {
    kind,
    name,
    calls: true,
    operator(context) {
      const caller = new Caller(context, fn, { ...settings, ...queue });
      const pool = new PQueue({ concurrency: concurrency ?? 1 });
      const scaling =
        concurrency === undefined
          ? queue.consumers?.changes.subscribe((count) => (pool.concurrency = count))
          : undefined;
      // Enough calls wait to refill every slot, and no more, so that a stop has little to finish.
      const hasRoom = (): boolean => pool.size < pool.concurrency;
      context.limitIntake(() => (hasRoom() ? Infinity : 0));
      pool.on('active', () => hasRoom() && context.roomChanged());
      pool.on('idle', () => context.roomChanged());
      return pipe(
        map((chunk: Chunk<In>) => ({ chunk, calls: startCalls(chunk, caller, pool) })),
        concatMap(async ({ chunk, calls }) => collect(context, chunk, await calls, emit)),
        finalize(() => {
          scaling?.unsubscribe();
          pool.clear();
        }),
      );
    },
  };
}

/** Runs in a plain loop for as long as the function is synchronous, and in the pool from its first promise on. */
function startCalls<In, Result>(
  { values, origins, ledger }: Chunk<In>,
  caller: Caller<In, Result>,
  pool: PQueue,
): Promise<(Result | Failed | undefined)[]> {
  const results: (Result | Failed | undefined)[] = [];
  const pooled: Promise<void>[] = [];
  let finished = 0;
  const finish = async (index: number, started?: Promise<Result>): Promise<void> => {
    try {
      results[index] = await (started ?? caller.call(values[index]!, origins[index]!));
      // Results pile up behind one slow call, so their size must count before their chunk goes on.
      if (finished++ % WEIGH_EVERY === 0) ledger.weigh(results[index], values.length);
    } catch (error) {
      results[index] = new Failed(error);
    }
  };
  let direct = pool.size + pool.pending === 0;
  for (let index = 0; index < values.length; index++) {
    results.push(undefined);
    if (isNote(origins[index]!)) continue;
    const result = direct ? caller.call(values[index]!, origins[index]!) : undefined;
    if (direct && !(result instanceof Promise)) {
      results[index] = result;
    } else {
      direct = false;
      pooled.push(pool.add(() => finish(index, result as Promise<Result> | undefined)));
    }
  }
  return Promise.all(pooled).then(() => results);
}

function collect<In, Result>(
  context: StageContext,
  { values, origins, ledger }: Chunk<In>,
  results: (Result | Failed | undefined)[],
  emit: Emit<In, Result>,
): Chunk {
  const output = new StageOutput(context, ledger);
  let handled = 0;
  for (let index = 0; index < values.length; index++) {
    const origin = origins[index]!;
    const result = results[index];
    if (isNote(origin)) {
      output.push(values[index], origin);
      continue;
    }
    if (!(result instanceof Failed)) emit(output, result as Result, values[index]!, origin);
    else if (isRecordError(result.error)) output.fail(values[index], origin, result.error, handled);
    else throw result.error;
    handled++;
  }
  return output;
}
