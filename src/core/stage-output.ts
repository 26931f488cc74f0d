import type { BadRecord } from './channel.ts';
import type { Chunk, Ledger } from './chunk.ts';
import { whyUnstorable } from './codec.ts';
import type { StageContext } from './component.ts';
import type { Counts } from './counts.ts';
import { Caught, type Fault, keepable, reportOf } from './fault.ts';
import { depthOf, type Origin, type Part } from './origin.ts';

type Context = Pick<StageContext, 'id' | 'isAggregated' | 'placeOf'> & Partial<Pick<StageContext, 'isCaught'>>;

/** The chunk that a stage is making. Messages that it drops go through here, so that counts and groups stay right. */
export class StageOutput<T = unknown> implements Chunk<T> {
  values: T[] = [];
  origins: Origin[] = [];
  readonly ledger: Ledger;
  readonly counts: Counts;
  readonly #context: Context;

  constructor(context: Context, ledger: Ledger) {
    this.#context = context;
    this.ledger = ledger;
    this.counts = ledger.countsOf(context.id);
  }

  /** Adds a message, or passes a note on. */
  push(value: unknown, origin: Origin): void {
    this.values.push(value as T);
    this.origins.push(origin);
  }

  filter(origin: Origin): void {
    this.counts.filtered++;
    if (this.#isAwaited(origin))
      this.push(null, { of: origin.of, group: origin.group, index: origin.index, note: 'filtered' });
  }

  /** A bad record. `index` counts the messages that the stage handled before it in this chunk. */
  fail(message: unknown, origin: Origin, error: unknown, index: number, facts?: Partial<Fault>): void {
    if (this.#context.isCaught) return this.push(new Caught(message, error, this.#context.id), origin);
    this.counts.dead++;
    this.bury(Object.assign(this.charge(message, origin, error, index), facts));
  }

  failToRead({ raw, hint, error }: Pick<BadRecord, 'raw' | 'hint' | 'error'>, origin: Origin, index: number): void {
    this.fail(raw, origin, error, index, { raw: hint === undefined ? {} : { hint } });
  }

  /** Counts a failure against `skip`. The caller sees to its dead letter. */
  charge(message: unknown, origin: Origin, error: unknown, index: number): Fault {
    const { id: stage } = this.#context;
    const fault: Fault = {
      stage,
      place: this.#context.placeOf(origin),
      origin,
      message: keepable(message),
      error: reportOf(error),
    };
    if (!Object.is(fault.message, message)) fault.isText = true;
    this.ledger.failures.push({ fault, error, index });
    return fault;
  }

  /** Makes a dead letter, or hands the fault to the aggregate that waits for this part. */
  bury(fault: Fault): void {
    const { origin } = fault;
    if (this.#isAwaited(origin)) this.push(fault, { ...origin, note: 'failed' });
    else this.ledger.deadLetters.push(fault);
  }

  /** Adds an entry that is about to be stored, or fails it if it can't be. */
  pushStorable(value: unknown, origin: Origin, index: number): void {
    const note = typeof origin === 'object' ? origin.note : undefined;
    const error = note === 'failed' ? undefined : whyUnstorable(value);
    if (!error) {
      this.push(value, origin);
    } else if (typeof origin === 'object' && note === 'end') {
      // The group's original is what can't be stored. An extra, failed part makes the group a dead letter.
      this.push(this.charge(value, origin.of, error, index), { ...origin, note: 'failed' });
      this.push(keepable(value), { ...origin, index: origin.index + 1 });
    } else {
      this.fail(value, origin, error, index);
    }
  }

  #isAwaited(origin: Origin): origin is Part {
    return typeof origin === 'object' && this.#context.isAggregated(depthOf(origin));
  }
}
