import { aggregate, type AggregateOptions, type Group } from '../../components/aggregate.ts';
import { type Delay, delay, type DelayOptions } from '../../components/delay.ts';
import type { Flow } from '../flow.ts';
import { Mapping } from './mapping.ts';

export class Holding<T, Open extends unknown[]> extends Mapping<T, Open> {
  /** Gathers the parts of the innermost split. A group with a failed part becomes a dead letter. */
  aggregate<Original, Outer extends unknown[]>(
    this: Flow<T, [Original, ...Outer]>,
    options?: AggregateOptions,
  ): Flow<Group<Original, T>, Outer> {
    return this.next(this.draft.add(aggregate(options)));
  }

  /** Keeps each message in the store until it is due. */
  delay(wait: Delay<T>, options?: DelayOptions): Flow<T, Open> {
    return this.next(this.draft.add(delay(wait, options)));
  }
}
