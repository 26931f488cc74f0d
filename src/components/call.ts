import type { Logger } from 'pino';
import type { CallScope } from '../core/call-scope.ts';
import type { StageContext } from '../core/component.ts';
import { Deadline } from '../core/deadline.ts';
import { type Headers, idempotencyKeyOf, type MessageContext } from '../core/message-context.ts';
import { type Origin, pathOf } from '../core/origin.ts';
import type { Shared } from '../core/shared.ts';
import type { Waits } from '../core/waits.ts';
import type { Consumers } from '../throttle/consumers.ts';
import type { Attendant } from './parking/attendant.ts';

export interface CallSite {
  readonly stage: StageContext;
  readonly timeout: number | undefined;
  readonly consumers: Consumers | undefined;
}

/** One attempt of a user's function on one message. */
export class Call implements MessageContext, CallScope {
  readonly attempt: number;
  readonly origin: Origin;
  readonly attendant: Attendant | undefined;
  readonly #site: CallSite;
  #deadline: Deadline | undefined;

  constructor(site: CallSite, origin: Origin, attempt: number, attendant?: Attendant) {
    this.attendant = attendant;
    this.#site = site;
    this.origin = origin;
    this.attempt = attempt;
  }

  get headers(): Headers {
    const { stage } = this.#site;
    return {
      id: stage.idOf(this.origin),
      place: stage.placeOf(this.origin),
      path: pathOf(this.origin),
      ...stage.locate(this.origin),
    };
  }

  get dryRun(): boolean {
    return this.shared.dryRun !== undefined;
  }

  get shared(): Shared {
    return this.#site.stage.shared;
  }

  get waits(): Waits {
    return this.#site.stage.waits;
  }

  get log(): Logger {
    const { stage } = this.#site;
    return stage.log.child({ place: stage.placeOf(this.origin) });
  }

  get signal(): AbortSignal {
    return this.#timed()?.signal ?? this.#site.stage.signal;
  }

  get idempotencyKey(): string {
    const { stage } = this.#site;
    return idempotencyKeyOf(stage.id, stage.idOf(this.origin));
  }

  async heldUp<T>(wait: Promise<T>): Promise<T> {
    const consumers = this.attendant?.noteHeldUp ? this.attendant : this.#site.consumers;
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
    try {
      this.attendant?.mayPark(key, wait, reason);
    } catch (parked) {
      this.waits.parked(reason);
      throw parked;
    }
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
