import { createHash } from 'node:crypto';
import type { Logger } from 'pino';
import type { CallScope } from '../core/call-scope.ts';
import type { StageContext } from '../core/component.ts';
import { type Origin, pathOf } from '../core/origin.ts';
import type { Shared } from '../core/shared.ts';
import type { Consumers } from '../throttle/consumers.ts';
import { Deadline } from './deadline.ts';
import type { Attendant } from './parking/attendant.ts';

export interface Headers {
  /** Names the message. It is the same in every execution of an instance. */
  readonly id: string;
  /** Where it came from, such as `payments.csv line 7`. */
  readonly place: string;
  /** Its index in each split that is open, outermost first. */
  readonly path: readonly number[];
}

/** The second argument of a flow's functions. Each field is made only when it is read. */
export interface MessageContext {
  readonly headers: Headers;
  /** A child logger that names the stage and the message. */
  readonly log: Logger;
  /** Fires when the call times out, or when the flow gives up the work in flight. */
  readonly signal: AbortSignal;
  /** The same for this message at this stage in every attempt and after any restart, and different for all others. */
  readonly idempotencyKey: string;
  /** Starts at 1. Waiting out an outage uses up no attempt. */
  readonly attempt: number;
}

export interface CallSite {
  readonly stage: StageContext;
  readonly timeout: number | undefined;
  readonly consumers: Consumers | undefined;
}

/** One attempt of a user's function on one message. */
export class Call implements MessageContext, CallScope {
  readonly attempt: number;
  readonly #site: CallSite;
  readonly #origin: Origin;
  readonly #attendant: Attendant | undefined;
  #deadline: Deadline | undefined;

  constructor(site: CallSite, origin: Origin, attempt: number, attendant?: Attendant) {
    this.#attendant = attendant;
    this.#site = site;
    this.#origin = origin;
    this.attempt = attempt;
  }

  get headers(): Headers {
    const { stage } = this.#site;
    return { id: stage.idOf(this.#origin), place: stage.placeOf(this.#origin), path: pathOf(this.#origin) };
  }

  get shared(): Shared {
    return this.#site.stage.shared;
  }

  get log(): Logger {
    const { stage } = this.#site;
    return stage.log.child({ place: stage.placeOf(this.#origin) });
  }

  get signal(): AbortSignal {
    return this.#timed()?.signal ?? this.#site.stage.signal;
  }

  get idempotencyKey(): string {
    const { stage } = this.#site;
    return createHash('sha256')
      .update(`${stage.id}\n${stage.idOf(this.#origin)}`)
      .digest('hex')
      .slice(0, 32);
  }

  async heldUp<T>(wait: Promise<T>): Promise<T> {
    const consumers = this.#attendant?.noteHeldUp ? this.#attendant : this.#site.consumers;
    const deadline = this.#timed();
    consumers?.noteHeldUp?.(1);
    deadline?.pause();
    try {
      return await wait;
    } finally {
      deadline?.resume();
      consumers?.noteHeldUp?.(-1);
    }
  }

  mayPark(key: string, wait: number, reason: string): void {
    this.#attendant?.mayPark(key, wait, reason);
  }

  /** The function's result, unless its time runs out first. */
  within<T>(result: PromiseLike<T>): PromiseLike<T> {
    return this.#timed()?.race(result) ?? result;
  }

  #timed(): Deadline | undefined {
    const { stage, timeout } = this.#site;
    return timeout === undefined ? undefined : (this.#deadline ??= new Deadline(stage, timeout));
  }
}
