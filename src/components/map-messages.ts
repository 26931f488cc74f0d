import PQueue from 'p-queue';
import { concatMap, finalize, map, type OperatorFunction, pipe } from 'rxjs';
import { type Chunk, WEIGH_EVERY } from '../core/chunk.ts';
import type { Component, StageContext } from '../core/component.ts';
import { option } from '../core/options.ts';
import { isNote } from '../core/origin.ts';
import { StageOutput } from '../core/stage-output.ts';
import { Caller, type CallOptions, callOptions, type CallSettings, type MessageFunction } from './caller.ts';
import { type Emit, Failed, Outcomes } from './outcome.ts';
import { DEFAULT_LIMIT, Lot, type LotSettings } from './parking/lot.ts';
import { Parking, Ticket } from './parking/parking.ts';

export interface ConcurrentOptions extends CallOptions {
  /** How many calls may run at once. The default is 1, or the consumers of the queue in front. Order is kept. */
  concurrency?: number;
}

export interface MapOptions extends ConcurrentOptions {
  /** At this many parked messages, what comes before the stage waits. Default 100,000. */
  maxParked?: number;
}

/** What a queue sets for the stages behind it. */
export interface QueueSettings extends Pick<CallSettings, 'consumers' | 'rate'> {
  maxConsumers?: number | undefined;
}

export const concurrentOptions = { ...callOptions, concurrency: option.optional(option.wholeNumber(1)) };

export const lotLimitOption = option.withDefault(option.wholeNumber(1), DEFAULT_LIMIT);

const mapOptions = option.object({ ...concurrentOptions, maxParked: lotLimitOption });

/** Each parked key may run as many calls as the stage, and all of them together this many, if that is more. */
const PARKED_CALLS = 64;

/** For how many rounds of its calls a parked key goes on while its first message is not through. */
const PARKED_ROUNDS = 100;

export interface MapSettings<Result> extends CallSettings {
  concurrency: number | undefined;
  lot: LotSettings<Result>;
  parksEagerly?: boolean;
}

interface Calls<Result> {
  results: (Result | Failed | undefined)[];
  /** By index, for the messages that used a key. */
  tickets: Map<number, Ticket>;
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
  const { name, maxParked, ...settings } = mapOptions(options, `${kind}()`);
  const slotsPerLine = settings.concurrency ?? queue.maxConsumers ?? 1;
  const slots = Math.max(slotsPerLine, PARKED_CALLS);
  const lot = { limit: maxParked, slots, slotsPerLine, window: slotsPerLine * PARKED_ROUNDS };
  return {
    kind,
    name,
    calls: true,
    parks: true,
    operator: (context) => mapOperator(context, fn, emit, { ...settings, ...queue, lot }),
  };
}

export function mapOperator<In, Result>(
  context: StageContext,
  fn: MessageFunction<In, Result>,
  emit: Emit<In, Result>,
  settings: MapSettings<Result>,
): OperatorFunction<Chunk<In>, Chunk> {
  const { concurrency, consumers, parksEagerly = false } = settings;
  const caller = new Caller(context, fn, settings);
  const pool = new PQueue({ concurrency: concurrency ?? 1 });
  const lot = new Lot(context, caller, settings.lot);
  const parking = new Parking(lot, pool, context.clock, parksEagerly);
  const scaling =
    concurrency === undefined ? consumers?.changes.subscribe((count) => (pool.concurrency = count)) : undefined;
  // Enough calls wait to refill every slot, and no more, so that a stop has little to finish.
  const hasRoom = (): boolean => pool.size < pool.concurrency;
  context.limitIntake(() => (hasRoom() ? Infinity : 0));
  pool.on('active', () => hasRoom() && context.roomChanged());
  pool.on('idle', () => context.roomChanged());
  return pipe(
    map((chunk: Chunk<In>) => ({ chunk, calls: startCalls(chunk, caller, pool, parking) })),
    concatMap(async ({ chunk, calls }) => {
      const outcomes = new Outcomes(new StageOutput(context, chunk.ledger), emit);
      collect(chunk, await calls, outcomes, parking);
      lot.release(outcomes);
      return outcomes.output;
    }),
    finalize(() => {
      scaling?.unsubscribe();
      pool.clear();
      lot.close();
    }),
  );
}

/** Runs in a plain loop for as long as the function is synchronous, and in the pool from its first promise on. */
function startCalls<In, Result>(
  { values, origins, ledger }: Chunk<In>,
  caller: Caller<In, Result>,
  pool: PQueue,
  parking: Parking<In, Result>,
): Promise<Calls<Result>> {
  const calls: Calls<Result> = { results: [], tickets: new Map() };
  const { results, tickets } = calls;
  const pooled: Promise<void>[] = [];
  let finished = 0;
  const end = (index: number, ticket: Ticket): void => {
    ticket.isOver = true;
    if (ticket.key !== undefined) tickets.set(index, ticket);
  };
  const finish = async (index: number, ticket: Ticket, started?: Promise<Result>): Promise<void> => {
    try {
      results[index] = await (started ?? caller.call(values[index]!, origins[index]!, ticket));
      // Results pile up behind one slow call, so their size must count before their chunk goes on.
      if (finished++ % WEIGH_EVERY === 0) ledger.weigh(results[index], values.length);
    } catch (error) {
      results[index] = new Failed(error);
    }
    end(index, ticket);
  };
  let direct = pool.size + pool.pending === 0;
  for (let index = 0; index < values.length; index++) {
    results.push(undefined);
    if (isNote(origins[index]!)) continue;
    const ticket = new Ticket(parking, values[index]);
    const result = direct ? caller.call(values[index]!, origins[index]!, ticket) : undefined;
    if (direct && !(result instanceof Promise)) {
      results[index] = result;
      end(index, ticket);
    } else {
      direct = false;
      pooled.push(pool.add(() => finish(index, ticket, result as Promise<Result> | undefined)));
    }
  }
  return Promise.all(pooled).then(() => calls);
}

function collect<In, Result>(
  { values, origins }: Chunk<In>,
  { results, tickets }: Calls<Result>,
  outcomes: Outcomes<In, Result>,
  parking: Parking<In, Result>,
): void {
  for (let index = 0; index < values.length; index++) {
    const origin = origins[index]!;
    const result = results[index] as Result | Failed;
    const ticket = tickets.size > 0 ? tickets.get(index) : undefined;
    if (isNote(origin)) outcomes.output.push(values[index], origin);
    else if (!ticket || !parking.keeps(ticket, result, origin, outcomes)) outcomes.add(result, values[index]!, origin);
  }
}
