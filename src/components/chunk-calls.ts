import type PQueue from 'p-queue';
import { type Chunk, WEIGH_EVERY } from '../core/chunk.ts';
import { isNote } from '../core/origin.ts';
import type { Admission } from './admission.ts';
import type { Caller } from './caller.ts';
import { Failed, type Outcomes } from './outcome.ts';
import { type Parking, Ticket } from './parking/parking.ts';
import type { Turns } from './turns.ts';

export interface CallTools<In, Result> {
  caller: Caller<In, Result>;
  pool: PQueue;
  admission: Admission;
  parking: Parking<In, Result>;
  turns: Turns | undefined;
}

/** The calls for one chunk. They run in a plain loop for as long as the function is synchronous, and then in the pool. */
export class ChunkCalls<In, Result> {
  readonly chunk: Chunk<In>;
  readonly ended: Promise<unknown>;
  readonly #tools: CallTools<In, Result>;
  /** By index. The plain loop puts notes' values among them. */
  readonly #results: (Result | Failed | undefined)[];
  /** By index, for the messages that used a key or have an order. */
  readonly #tickets = new Map<number, Ticket>();
  readonly #pooled: Promise<void>[] = [];
  #finished = 0;
  /** How many calls the plain loop has made, and whether that was all of them, with no failure and no key. */
  #called = 0;
  #isPlain = false;

  constructor(chunk: Chunk<In>, tools: CallTools<In, Result>) {
    const { values, origins } = (this.chunk = chunk);
    const { pool, admission, parking, turns } = (this.#tools = tools);
    // oxlint-disable-next-line unicorn/no-new-array -- Array.from takes many times as long.
    this.#results = new Array(values.length);
    const from = !turns && admission.isEmpty && pool.size + pool.pending === 0 ? this.#callDirectly() : 0;
    if (turns) {
      for (let index = from; index < values.length; index++) if (!isNote(origins[index]!)) this.#takeTurn(turns, index);
    } else if (from < values.length) {
      const call = (index: number): Promise<void> =>
        isNote(origins[index]!) ? Promise.resolve() : this.#finish(index, new Ticket(parking, values[index]));
      this.#pooled.push(admission.run(from, values.length, call));
    }
    this.ended = Promise.all(this.#pooled);
  }

  /** Once the calls have ended. */
  collect(outcomes: Outcomes<In, Result>): void {
    if (this.#isPlain && outcomes.replaces) return outcomes.addAll(this.#results, this.chunk.origins, this.#called);
    const { values, origins } = this.chunk;
    const { output } = outcomes;
    const { parking } = this.#tools;
    const results = this.#results;
    const tickets = this.#tickets.size > 0 ? this.#tickets : undefined;
    for (let index = 0; index < values.length; index++) {
      const origin = origins[index]!;
      const result = results[index] as Result | Failed;
      const ticket = tickets?.get(index);
      if (isNote(origin)) output.push(values[index], origin);
      else if (!ticket || !parking.keeps(ticket, result, origin, output)) outcomes.add(result, values[index]!, origin);
    }
  }

  /** Returns the index of the first message that it has not called. */
  #callDirectly(): number {
    const { values, origins } = this.chunk;
    const { caller, parking, pool } = this.#tools;
    const results = this.#results;
    let hasFailed = false;
    for (let index = 0; index < values.length; index++) {
      const origin = origins[index]!;
      if (isNote(origin)) {
        results[index] = values[index] as Result;
        continue;
      }
      const ticket = caller.isPlain ? undefined : new Ticket(parking, values[index]);
      const result = caller.outcome(values[index]!, origin, ticket);
      // Most results are no objects, and `instanceof` would take as long as the call.
      const isObject = typeof result === 'object';
      if (isObject && result instanceof Promise) {
        const pending = ticket ?? new Ticket(parking, values[index]);
        this.#pooled.push(pool.add(() => this.#finish(index, pending, result as Promise<Result>)));
        return index + 1;
      }
      results[index] = result;
      hasFailed ||= isObject && result instanceof Failed;
      this.#called++;
      if (ticket) this.#end(index, ticket);
    }
    this.#isPlain = !hasFailed && this.#tickets.size === 0;
    return values.length;
  }

  #takeTurn(turns: Turns, index: number): void {
    const ticket = new Ticket(this.#tools.parking, this.chunk.values[index]);
    const work = (): Promise<void> => this.#finish(index, ticket);
    try {
      this.#pooled.push(turns.add((ticket.order = turns.keyOf(ticket.message)), work));
    } catch (error) {
      this.#results[index] = new Failed(error);
    }
  }

  async #finish(index: number, ticket: Ticket, started?: Promise<Result>): Promise<void> {
    const { values, origins, ledger } = this.chunk;
    const { caller, parking } = this.#tools;
    try {
      if (!parking.follows(ticket)) {
        const result = (this.#results[index] = await (started ?? caller.call(values[index]!, origins[index]!, ticket)));
        // Results pile up behind one slow call, so their size must count before their chunk goes on.
        if (this.#finished++ % WEIGH_EVERY === 0) ledger.weigh(result, values.length);
      }
    } catch (error) {
      this.#results[index] = new Failed(error);
    }
    this.#end(index, ticket);
  }

  #end(index: number, ticket: Ticket): void {
    this.#tools.parking.end(ticket);
    if (ticket.key !== undefined || ticket.order !== undefined) this.#tickets.set(index, ticket);
  }
}
