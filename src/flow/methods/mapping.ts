import type { MessageContext } from '../../components/call.ts';
import type { MessageFunction } from '../../components/caller.ts';
import { filter } from '../../components/filter.ts';
import type { ConcurrentOptions, MapOptions } from '../../components/map-messages.ts';
import { type Parts, split } from '../../components/split/split.ts';
import { throttle, type ThrottleOptions } from '../../components/throttle.ts';
import { transform } from '../../components/transform.ts';
import { type Ready, type WaitOptions, waitUntil } from '../../components/wait-until.ts';
import type { Flow } from '../flow.ts';
import { FlowBase } from './base.ts';

export class Mapping<T, Open extends unknown[]> extends FlowBase<T, Open> {
  /** Replaces each message with what the function returns. */
  transform<U>(fn: MessageFunction<T, U>, options?: MapOptions): Flow<U, Open> {
    return this.next(this.draft.addCalling((settings) => transform(fn, options, settings)));
  }

  /** Keeps the messages for which the function returns a truthy value. */
  filter<U extends T>(keep: (message: T, context: MessageContext) => message is U, options?: MapOptions): Flow<U, Open>;
  filter(keep: MessageFunction<T, unknown>, options?: MapOptions): Flow<T, Open>;
  filter(keep: MessageFunction<T, unknown>, options?: MapOptions): Flow<T, Open> {
    return this.next(this.draft.addCalling((settings) => filter(keep, options, settings)));
  }

  /** Replaces each message with its parts: those of an array or an iterator, or the records of a source. */
  split<U>(fn: MessageFunction<T, Parts<U>>, options?: ConcurrentOptions): Flow<U, [T, ...Open]> {
    return this.next(this.draft.addConsuming((settings) => split(fn, options, settings)));
  }

  /** Keeps each message in the store until its check returns `true`, or a truthy value that then takes its place. */
  waitUntil<Result>(check: MessageFunction<T, Result>, options?: WaitOptions): Flow<Ready<T, Result>, Open> {
    return this.next(this.draft.addConsuming((settings) => waitUntil(check, options, settings)));
  }

  /** Passes messages on no faster than the rate, such as `50/s` or `['10/s', '10000/day']`. */
  throttle(rate: string | string[], options?: ThrottleOptions<T>): Flow<T, Open> {
    return this.next(this.draft.add(throttle(rate, options)));
  }
}
