import { callInScope, tracksCalls } from '../core/call-scope.ts';
import { sleep } from '../core/clock.ts';
import type { StageContext } from '../core/component.ts';
import type { Duration } from '../core/duration.ts';
import { FatalError, kindOf, messageOf } from '../core/errors.ts';
import { Caught } from '../core/fault.ts';
import type { MessageContext } from '../core/message-context.ts';
import { option } from '../core/options.ts';
import type { Origin } from '../core/origin.ts';
import { retryDelay, retryOption, type RetryOptions } from '../core/retry.ts';
import type { Consumers } from '../throttle/consumers.ts';
import { Limiter } from '../throttle/limiter.ts';
import type { Rate } from '../throttle/rate.ts';
import { Call, type CallSite } from './call.ts';
import { changesNothing } from './changes-nothing.ts';
import { deepCopy, onCopy } from './copy-message.ts';
import { ignoresContext } from './ignores-context.ts';
import { Failed, isRecordError } from './outcome.ts';
import type { Attendant } from './parking/attendant.ts';

export type MessageFunction<In, Out> = (message: In, context: MessageContext) => Out | PromiseLike<Out>;

export interface CallOptions {
  /** The stage's id in counts, logs and state. */
  name?: string;
  /** How long one attempt may take, not counting waits for a rate limit. */
  timeout?: Duration;
  retry?: RetryOptions;
}

export const callOptions = {
  name: option.optional(option.name),
  timeout: option.optional(option.positiveDuration),
  retry: retryOption,
};

export interface CallSettings {
  timeout?: number | undefined;
  retry?: ReturnType<typeof callOptions.retry>;
  fallback?: Function | undefined;
  /** Set if the function is Millrace's own, and leaves the message as it is. */
  onlyReads?: boolean | undefined;
  /** What the queue in front of the stage sets. */
  consumers?: Consumers | undefined;
  rate?: Rate[] | undefined;
}

/** A fatal error that says where it happened. */
class PlacedError extends FatalError {}

type Attempted<T> = T | Failed | PromiseLike<T | Failed>;

type Attempt<T> = (attempt: number) => Attempted<T>;

/** Calls a user's function with its timeout, retries, fallback and rate, and waits out outages. */
export class Caller<In, Out> implements CallSite {
  readonly stage: StageContext;
  readonly timeout: number | undefined;
  readonly consumers: Consumers | undefined;
  readonly #fallback: MessageFunction<Caught<In>, Out> | undefined;
  /** A function that changes its input must not change what a further attempt, a dead letter or a group gets. */
  readonly #fn: MessageFunction<In, Out>;
  readonly #ignoresContext: boolean;
  readonly #retry: CallSettings['retry'];
  readonly #limiter: Limiter | undefined;
  /** The error that has ended the stage. Calls that haven't started would only meet it again, one after another. */
  #fatal: Error | undefined;
  /** Unknown until the first call, and false for good once the function has returned a promise. */
  #isSynchronous: boolean | undefined;

  constructor(stage: StageContext, fn: MessageFunction<In, Out>, settings: CallSettings) {
    const { timeout, retry, fallback, onlyReads = false, consumers, rate } = settings;
    this.#fallback = fallback as MessageFunction<Caught<In>, Out> | undefined;
    this.#fn = onlyReads || changesNothing(fn) ? fn : onCopy(fn);
    this.#ignoresContext = ignoresContext(fn);
    this.stage = stage;
    this.timeout = timeout;
    this.consumers = consumers;
    this.#retry = retry;
    this.#limiter = rate && new Limiter({ name: stage.fullName, rate });
  }

  /** Whether nothing can ask for the next call's context, so that it needs neither that nor an attendant. */
  get isPlain(): boolean {
    return this.#isSynchronous === true && this.#ignoresContext && !this.#retry && !this.#limiter && !tracksCalls();
  }

  /** Makes no promise if the function returns a plain value at once. It never throws: a failure is a rejected promise. */
  call(message: In, origin: Origin, attendant?: Attendant): Out | Promise<Out> {
    const outcome = this.outcome(message, origin, attendant);
    return outcome instanceof Failed ? Promise.reject(outcome.error as Error) : outcome;
  }

  /** The same, but a message that is a bad record at once makes no promise either, so that a plain loop can go on. */
  outcome(message: In, origin: Origin, attendant?: Attendant): Out | Failed | Promise<Out> {
    if (this.#fatal) return Promise.reject(this.#fatal);
    const first = this.isPlain ? this.#attemptPlainly(message, origin) : this.#attempt(message, origin, 1, attendant);
    if ((typeof first === 'object' && first instanceof Failed) || isThenable(first) || attendant?.parked)
      return this.#goOn(first, message, origin, attendant);
    return first;
  }

  /** Does other work for a message as it would call the function: in a call's scope, and again if it fails. */
  persist<T>(work: () => Promise<T>, origin: Origin, attendant: Attendant): Promise<T> {
    const attemptWork = (attempt: number): PromiseLike<T> => {
      const call = new Call(this, origin, attempt, attendant);
      return call.within(callInScope(work, undefined, call));
    };
    return this.#settle(attemptWork(1), attemptWork, origin, attendant);
  }

  /** One step of an iterator that the function returned, under the timeout. It can't be retried. */
  step<T>(
    iterator: Iterator<T> | AsyncIterator<T>,
    origin: Origin,
    attendant: Attendant,
  ): IteratorResult<T> | PromiseLike<IteratorResult<T>> {
    const call = new Call(this, origin, 1, attendant);
    const next = callInScope(nextOf<T>, iterator, call);
    if (!isThenable(next)) return next;
    return call.within(next).then((step) => (attendant.parked ? Promise.reject(attendant.parked) : step));
  }

  #goOn(first: Attempted<Out>, message: In, origin: Origin, attendant?: Attendant): Out | Failed | Promise<Out> {
    const isBad = (result: unknown): result is Failed =>
      result instanceof Failed && isRecordError(result.error) && !attendant?.parked;
    const recover = this.#fallback && ((error: unknown) => this.#fallingBack(message, error, origin, attendant));
    if (this.#retry || !isBad(first))
      return this.#settle(
        first,
        (attempt) => this.#attempt(message, origin, attempt, attendant),
        origin,
        attendant,
        recover,
      );
    if (!recover) return first;
    const again = recover(first.error);
    const second = again(1);
    if (isBad(second)) return second;
    return second instanceof Failed || isThenable(second) || attendant?.parked
      ? this.#settle<Out>(second, again, origin, attendant)
      : second;
  }

  #fallingBack(message: In, error: unknown, origin: Origin, attendant: Attendant | undefined): Attempt<Out> {
    return (attempt) => {
      const caught = new Caught(deepCopy(message), error, this.stage.id);
      return invoke(this.#fallback!, caught, new Call(this, origin, attempt, attendant));
    };
  }

  #attempt(message: In, origin: Origin, attempt: number, attendant: Attendant | undefined): Attempted<Out> {
    const call = new Call(this, origin, attempt, attendant);
    if (!this.#limiter) return this.#invoke(message, call);
    return this.#limiter.acquire({ signal: this.stage.signal }, call).then((permit) => {
      permit.release();
      return this.#invoke(message, call);
    });
  }

  #attemptPlainly(message: In, origin: Origin): Attempted<Out> {
    try {
      const result = this.#fn(message, undefined as never);
      if (!isThenable(result)) return result;
      this.#isSynchronous = false;
      return new Call(this, origin, 1).within(result);
    } catch (error) {
      return new Failed(error);
    }
  }

  #invoke(message: In, call: Call): Attempted<Out> {
    const result = invoke(this.#fn, message, call);
    if (isThenable(result)) this.#isSynchronous = false;
    else if (this.#isSynchronous === undefined && !(result instanceof Failed)) this.#isSynchronous = true;
    return result;
  }

  /** After the last attempt, what `recover` gives takes the place of `again`. */
  async #settle<T>(
    first: Attempted<T>,
    again: Attempt<T>,
    origin: Origin,
    attendant: Attendant | undefined,
    recover?: (error: unknown) => Attempt<T>,
  ): Promise<T> {
    const { stage } = this;
    let attempt = 1;
    let outage: { since: number; tries: number } | undefined;
    for (let result: Attempted<T> = first; ; result = again(attempt)) {
      try {
        const value = await result;
        if (value instanceof Failed) throw value.error;
        if (attendant?.parked) throw attendant.parked;
        return value as T;
      } catch (error) {
        stage.signal.throwIfAborted();
        if (attendant?.parked) throw attendant.parked;
        const delay = isRecordError(error) ? retryDelay(this.#retry, attempt, error) : undefined;
        if (kindOf(error) === 'outage') {
          outage ??= { since: stage.clock.now(), tries: 0 };
          const wait = stage.waitOutOutage(error, outage.since, ++outage.tries);
          await new Call(this, origin, attempt, attendant)
            .heldUp(wait)
            .catch((cause: unknown) => this.#giveUp(cause, origin));
          stage.signal.throwIfAborted();
        } else if (!isRecordError(error)) {
          this.#giveUp(error, origin);
        } else if (delay !== undefined) {
          outage = undefined;
          stage.log.debug({ place: stage.placeOf(origin), attempt, wait: delay }, `will retry: ${messageOf(error)}`);
          await sleep(stage.clock, delay, stage.signal);
          attempt++;
        } else if (recover) {
          again = recover(error);
          recover = outage = undefined;
        } else {
          throw error;
        }
      }
    }
  }

  #giveUp(error: unknown, origin: Origin): never {
    const { stage } = this;
    const placed =
      kindOf(error) === 'fatal' &&
      !(error instanceof PlacedError) &&
      new PlacedError(`${stage.placeOf(origin)}, at ${stage.id}: ${messageOf(error)}`);
    this.#fatal ??= placed || (error as Error);
    throw this.#fatal;
  }
}

function invoke<In, Out>(fn: MessageFunction<In, Out>, message: In, call: Call): Attempted<Out> {
  try {
    const result = callInScope(fn, message, call);
    return isThenable(result) ? call.within(result) : result;
  } catch (error) {
    return new Failed(error);
  }
}

function nextOf<T>(iterator: Iterator<T> | AsyncIterator<T>): IteratorResult<T> | PromiseLike<IteratorResult<T>> {
  return iterator.next();
}

export function isThenable<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  const mayHaveThen = typeof value === 'object' || typeof value === 'function';
  return mayHaveThen && typeof (value as Partial<PromiseLike<T>> | null)?.then === 'function';
}
