import { aggregate, type AggregateOptions, type Group } from '../components/aggregate.ts';
import type { MessageContext } from '../components/call.ts';
import type { MessageFunction } from '../components/caller.ts';
import { type Delay, delay, type DelayOptions } from '../components/delay.ts';
import { filter } from '../components/filter.ts';
import type { ConcurrentOptions, MapOptions } from '../components/map-messages.ts';
import { queue, type QueueOptions } from '../components/queue/queue.ts';
import type { StoreSink } from '../components/results.ts';
import { type Parts, split } from '../components/split/split.ts';
import { throttle, type ThrottleOptions } from '../components/throttle.ts';
import { transform } from '../components/transform.ts';
import { type Ready, type WaitOptions, waitUntil } from '../components/wait-until.ts';
import type { Sink } from '../core/channel.ts';
import type { FlowPlan } from '../core/plan.ts';
import type { Draft } from './draft.ts';

/**
 * A flow that has a source but no sink yet. `T` is the type of its messages, and `Open` lists the originals of the
 * splits that no aggregate has closed, innermost first. Each method returns a new flow.
 */
export class Flow<T, Open extends unknown[] = []> {
  readonly #draft: Draft;
  /** Never set. It makes the compiler tell flows with different open splits apart. */
  declare readonly open?: Open;

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  /** Replaces each message with what the function returns. */
  transform<U>(fn: MessageFunction<T, U>, options?: MapOptions): Flow<U, Open> {
    return new Flow(this.#draft.addCalling((settings) => transform(fn, options, settings)));
  }

  /** Keeps the messages for which the function returns a truthy value. */
  filter<U extends T>(keep: (message: T, context: MessageContext) => message is U, options?: MapOptions): Flow<U, Open>;
  filter(keep: MessageFunction<T, unknown>, options?: MapOptions): Flow<T, Open>;
  filter(keep: MessageFunction<T, unknown>, options?: MapOptions): Flow<T, Open> {
    return new Flow(this.#draft.addCalling((settings) => filter(keep, options, settings)));
  }

  /** Replaces each message with its parts: those of an array or an iterator, or the records of a source. */
  split<U>(fn: MessageFunction<T, Parts<U>>, options?: ConcurrentOptions): Flow<U, [T, ...Open]> {
    return new Flow(this.#draft.addConsuming((settings) => split(fn, options, settings)));
  }

  /** Gathers the parts of the innermost split. A group with a failed part becomes a dead letter. */
  aggregate<Original, Outer extends unknown[]>(
    this: Flow<T, [Original, ...Outer]>,
    options?: AggregateOptions,
  ): Flow<Group<Original, T>, Outer> {
    return new Flow(this.#draft.add(aggregate(options)));
  }

  /** Keeps each message in the store until it is due. */
  delay(wait: Delay<T>, options?: DelayOptions): Flow<T, Open> {
    return new Flow(this.#draft.add(delay(wait, options)));
  }

  /** Keeps each message in the store until its check returns `true`, or a truthy value that then takes its place. */
  waitUntil<Result>(check: MessageFunction<T, Result>, options?: WaitOptions): Flow<Ready<T, Result>, Open> {
    return new Flow(this.#draft.addConsuming((settings) => waitUntil(check, options, settings)));
  }

  /** Passes messages on no faster than the rate, such as `50/s` or `['10/s', '10000/day']`. */
  throttle(rate: string | string[], options?: ThrottleOptions<T>): Flow<T, Open> {
    return new Flow(this.#draft.add(throttle(rate, options)));
  }

  /** Keeps messages in the store, so that the stages behind it work at their own pace. */
  queue(name: string, options?: QueueOptions): Flow<T, Open> {
    return new Flow(this.#draft.addQueue(queue(name, options)));
  }

  /** Ends the flow. */
  write<Receipt>(sink: Sink<T, Receipt> | StoreSink<T>): FlowPlan {
    return this.#draft.finish(sink);
  }
}
