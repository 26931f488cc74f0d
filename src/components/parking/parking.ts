import type PQueue from 'p-queue';
import { CALL_LIMIT, endsByItself } from '../../core/call-scope.ts';
import type { Clock } from '../../core/clock.ts';
import { whyUnstorable } from '../../core/codec.ts';
import type { Origin } from '../../core/origin.ts';
import type { Failed, Outcomes } from '../outcome.ts';
import { type Attendant, ParkedError } from './attendant.ts';
import type { Lot } from './lot.ts';

/** A wait this long is worth calling the function again, even if it has made other calls already. */
const LONG_WAIT = 1000;

/** While all consumers are busy, keys' limits may cost them this many milliseconds at once, and this share of their time. */
const PATIENCE = { atOnce: 100, share: 0.1 };

/** Attends a message on its first way through the stage. */
export class Ticket implements Attendant {
  /** The key that it is parked with, or else the first that it used. */
  key: string | undefined;
  parked: ParkedError | undefined;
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
  readonly #pool: PQueue;
  readonly #clock: Clock;
  readonly #isEager: boolean;
  /** How much time each consumer has lately lost to keys' limits, beyond their share. */
  #lost = 0;
  #lostAt = 0;

  /** One that `isEager` parks for any wait. */
  constructor(lot: Lot<In, Result>, pool: PQueue, clock: Clock, isEager: boolean) {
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
    if (!parks || whyUnstorable(ticket.message)) return undefined;
    const cause = new ParkedError(key, wait, reason);
    this.#lot.expect(cause);
    return cause;
  }

  /** Takes the message if it was parked, or if it would pass an earlier one of its key that was. */
  keeps({ key, parked, message }: Ticket, result: Result | Failed, origin: Origin, to: Outcomes<In, Result>): boolean {
    if (!parked && (!this.#lot.lineOf(key!)?.entries.length || whyUnstorable(message))) return false;
    this.#lot.add(to, { key, message, origin, since: this.#clock.now() }, parked ? undefined : { result });
    return true;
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
