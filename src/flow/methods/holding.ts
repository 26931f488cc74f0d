import { aggregate, type AggregateOptions, type Group, type ReducedGroup } from '../../components/aggregate.ts';
import { ownComponent } from '../../components/chunk-operator.ts';
import { type Delay, delay, type DelayOptions } from '../../components/delay.ts';
import type { Key, ValueOfKey } from '../../components/key-order.ts';
import {
  aggregateBy,
  type AggregateByOptions,
  type KeyedGroup,
  type Windowed,
  type WindowOptions,
} from '../../components/keyed/aggregate-by.ts';
import { batch, type BatchOptions } from '../../components/keyed/batch.ts';
import { dedupe, type DedupeOptions } from '../../components/keyed/dedupe.ts';
import type { ReduceOptions } from '../../components/keyed/reducer.ts';
import { resequence, type ResequenceOptions } from '../../components/keyed/resequence.ts';
import type { Component } from '../../core/component.ts';
import type { Flow } from '../flow.ts';
import { Mapping } from './mapping.ts';

export class Holding<T, Open extends unknown[]> extends Mapping<T, Open> {
  /** Gathers the parts of the innermost split, or reduces them. A group with a failed part becomes a dead letter. */
  aggregate<Original, Outer extends unknown[], Value>(
    this: Flow<T, [Original, ...Outer]>,
    options: AggregateOptions & ReduceOptions<T, Value>,
  ): Flow<ReducedGroup<Original, Value>, Outer>;
  aggregate<Original, Outer extends unknown[]>(
    this: Flow<T, [Original, ...Outer]>,
    options?: AggregateOptions,
  ): Flow<Group<Original, T>, Outer>;
  aggregate(options?: unknown): unknown {
    return this.next(this.draft.add(aggregate(options)));
  }

  /** Gathers messages with equal keys, or reduces them, until a rule or the end of the input releases the group. */
  aggregateBy<const K extends Key<T>, Value>(
    key: K,
    options: AggregateByOptions<T, ValueOfKey<T, K>, { value: Value }> & ReduceOptions<T, Value> & WindowOptions<T>,
  ): Flow<KeyedGroup<ValueOfKey<T, K>> & { value: Value } & Windowed>;
  aggregateBy<const K extends Key<T>, Value>(
    key: K,
    options: AggregateByOptions<T, ValueOfKey<T, K>, { value: Value }> & ReduceOptions<T, Value>,
  ): Flow<KeyedGroup<ValueOfKey<T, K>> & { value: Value }>;
  aggregateBy<const K extends Key<T>>(
    key: K,
    options: AggregateByOptions<T, ValueOfKey<T, K>> & WindowOptions<T>,
  ): Flow<KeyedGroup<ValueOfKey<T, K>> & { parts: T[] } & Windowed>;
  aggregateBy<const K extends Key<T>>(
    key: K,
    options?: AggregateByOptions<T, ValueOfKey<T, K>>,
  ): Flow<KeyedGroup<ValueOfKey<T, K>> & { parts: T[] }>;
  aggregateBy(key: unknown, options?: unknown): unknown {
    return this.next(this.draft.add(aggregateBy(key, options, this.draft)));
  }

  /** Gathers messages into lists, by count, bytes or time. A list has committed before a later stage gets it. */
  batch(options: BatchOptions<T>): Flow<T[]> {
    return this.next(this.draft.add(batch(options, this.draft)));
  }

  /** Passes each key's messages on in the order of their numbers. */
  resequence(key: Key<T>, options: ResequenceOptions<T>): Flow<T, Open> {
    return this.next(this.draft.add(resequence(key, options, this.draft)));
  }

  /** Filters a message if one with an equal key has passed. */
  dedupe(key: Key<T>, options?: DedupeOptions): Flow<T, Open> {
    return this.next(this.draft.add(dedupe(key, options, this.draft)));
  }

  /** Keeps each message in the store until it is due. */
  delay(wait: Delay<T>, options?: DelayOptions): Flow<T, Open> {
    return this.next(this.draft.add(delay(wait, options)));
  }

  /** Adds a component of your own, such as `chunkOperator` makes. */
  pipe<U>(component: Component<T, U>): Flow<U, Open> {
    return this.next(this.draft.add(ownComponent(component)));
  }
}
