import { CALL_LIMIT, endsByItself, RATE_LIMIT } from '../../core/call-scope.ts';
import type { Clock } from '../../core/clock.ts';
import { whyUnstorable } from '../../core/codec.ts';
import type { Origin } from '../../core/origin.ts';
import type { StageOutput } from '../../core/stage-output.ts';
import type { Failed } from '../outcome.ts';
import { type Attendant, ParkedError } from './attendant.ts';
import type { Lot } from './lot.ts';

/** A wait this long is worth calling the function again, even if it has made other calls already. */
const LONG_WAIT = 1000;

/** While all consumers are busy, keys' limits may cost them this many milliseconds at once, and this share of their time. */
const PATIENCE = { atOnce: 100, share: 0.1 };

/** A stage's calls: how many run, how many wait to, and how many may. */
export interface Pool {
  readonly pending: number;
  readonly size: number;
  readonly concurrency: number;
}

/** Attends a message on its first way through the stage. */
export class Ticket implements Attendant {
  /** The key that it is parked with, or else the first that it used. */
  key: string | undefined;
  parked: ParkedError | undefined;
  /** Its key in a stage that orders its calls by one. */
  order: string | undefined;
  /** The key of the line that it will join uncalled, once that is settled. */
  line: string | undefined;
  isOver = false;
  readonly message: unknown;
  readonly #parking: Pick<Parking<unknown, unknown>, 'judge'>;

  constructor(parking: Pick<Parking<unknown, unknown>, 'judge'>, message: unknown) {
    this.#parking = parking;
    this.message = message;
  }

  mayPark(key: string, wait: number, reason: string): void {
    if (this.isOver) return;
    this.parked ??= this.#parking.judge(this, key, wait, reason);
    this.key = this.parked?.key ?? this.key ?? key;
    if (this.parked) throw this.parked;
  }
}

/** Decides which messages of a stage go to its lot. */
export class Parking<In, Result> {
  readonly #lot: Lot<In, Result>;
  readonly #pool: Pool;
  readonly #clock: Clock;
  readonly #isEager: boolean;
  /** How much time each consumer has lately lost to keys' limits, beyond their share. */
  #lost = 0;
  #lostAt = 0;

  /** One that `isEager` parks for any wait. */
  constructor(lot: Lot<In, Result>, pool: Pool, clock: Clock, isEager: boolean) {
    this.#lot = lot;
    this.#pool = pool;
    this.#clock = clock;
    this.#isEager = isEager;
  }

  /** Returns the error that parks the message, if it is to be parked. One that can't be stored waits in place. */
  judge(ticket: Ticket, key: string, wait: number, reason: string): ParkedError | undefined {
    const isFirstUse = ticket.key !== key;
    const parks =
      !endsByItself(reason) ||
      (reason === CALL_LIMIT && this.#isBusy) ||
      wait >= LONG_WAIT ||
      (isFirstUse && this.#lot.lineOf(key) !== undefined) ||
      (wait > 0 && (this.#isEager || this.#losesPatience(wait)));
    return parks ? this.#park(ticket, key, wait, reason) : undefined;
  }

  /** Parks the message, by throwing, if an earlier one of its key is in the lot. */
  keepInLine(ticket: Ticket): void {
    if (!this.#hasWaiting(ticket.key)) return;
    ticket.parked ??= this.#park(ticket, ticket.key!, 0, RATE_LIMIT);
    if (ticket.parked) throw ticket.parked;
  }

  /** Whether the message must not be called now, because an earlier one of its order is parked. It throws if it can't join that. */
  follows(ticket: Ticket): boolean {
    if (ticket.order === undefined || !this.#lot.orders.has(ticket.order)) return false;
    const error = whyUnstorable(ticket.message);
    if (error) throw error;
    ticket.line = this.#lot.orders.claim(ticket.order, undefined);
    return true;
  }

  /** The message's call has ended, before the next of its order begins. */
  end(ticket: Ticket): void {
    ticket.isOver = true;
    if (ticket.parked) ticket.line = this.#lineFor(ticket);
  }

  /** Takes the message if it was parked, or if it would pass an earlier one of its key or its order that was. */
  keeps(ticket: Ticket, result: Result | Failed, origin: Origin, output: StageOutput): boolean {
    const { key, order, parked, line, message } = ticket;
    const isBehind = this.#hasWaiting(key) || (order !== undefined && this.#lot.orders.has(order));
    if (line === undefined && (!isBehind || whyUnstorable(message))) return false;
    const stay = { key: line ?? this.#lineFor(ticket), message, origin, since: this.#clock.now() };
    this.#lot.add(output, order === undefined ? stay : { ...stay, order }, line === undefined ? { result } : undefined);
    if (parked) this.#lot.arrive(parked.key);
    return true;
  }

  #lineFor({ key, order }: Ticket): string | undefined {
    return order === undefined ? key : this.#lot.orders.claim(order, key);
  }

  #hasWaiting(key: string | undefined): boolean {
    return key !== undefined && Boolean(this.#lot.lineOf(key)?.entries.length);
  }

  #park(ticket: Ticket, key: string, wait: number, reason: string): ParkedError | undefined {
    if (whyUnstorable(ticket.message)) return undefined;
    const cause = new ParkedError(key, wait, reason);
    this.#lot.expect(cause);
    return cause;
  }

  get #isBusy(): boolean {
    const { pending, size, concurrency } = this.#pool;
    return pending + size >= concurrency;
  }

  #losesPatience(wait: number): boolean {
    if (!this.#isBusy) return false;
    const { concurrency } = this.#pool;
    const now = this.#clock.now();
    this.#lost = Math.max(0, this.#lost - (now - this.#lostAt) * PATIENCE.share) + wait / concurrency;
    this.#lostAt = now;
    if (this.#lost < PATIENCE.atOnce) return false;
    this.#lost = 0;
    return true;
  }
}
