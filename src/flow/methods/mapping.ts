import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { MessageFunction } from '../../components/caller.ts';
import { enrich, type Enriched, type LookupOptions } from '../../components/enrich/enrich.ts';
import { filter } from '../../components/filter.ts';
import type { MapOptions, StageOptions } from '../../components/map-messages.ts';
import {
  type Gathered,
  type Need,
  type Scatter,
  scatterGather,
  type ScatterOptions,
} from '../../components/scatter-gather.ts';
import { type Parts, split } from '../../components/split/split.ts';
import { throttle, type ThrottleOptions } from '../../components/throttle.ts';
import { transform } from '../../components/transform.ts';
import { validate } from '../../components/validate.ts';
import { type Ready, type WaitOptions, waitUntil } from '../../components/wait-until.ts';
import type { Lookup } from '../../core/lookup.ts';
import type { MessageContext } from '../../core/message-context.ts';
import type { Flow } from '../flow.ts';
import { type Fallible, FlowBase } from './base.ts';

export class Mapping<T, Open extends unknown[]> extends FlowBase<T, Open> {
  /** Replaces each message with what the function returns. */
  transform<U, Fallback = never>(
    fn: MessageFunction<T, U>,
    options?: MapOptions<T, Fallback>,
  ): Fallible<T, U | NoInfer<Fallback>, Open> {
    return this.next(this.draft.addCalling((settings) => transform(fn, options, settings)));
  }

  /** Keeps the messages for which the function returns a truthy value. */
  filter<U extends T>(
    keep: (message: T, context: MessageContext) => message is U,
    options?: MapOptions<T, false>,
  ): Fallible<T, U, Open>;
  filter(keep: MessageFunction<T, unknown>, options?: MapOptions<T, unknown>): Fallible<T, T, Open>;
  filter(keep: MessageFunction<T, unknown>, options?: MapOptions<T, unknown>): Fallible<T, T, Open> {
    return this.next(this.draft.addCalling((settings) => filter(keep, options, settings)));
  }

  /** Replaces each message with its parts: those of an array or an iterator, or the records of a source. */
  split<U>(fn: MessageFunction<T, Parts<U>>, options?: StageOptions<T, Parts<NoInfer<U>>>): Flow<U, [T, ...Open]> {
    return this.next(this.draft.addConsuming((settings) => split(fn, options, settings)));
  }

  /** Adds a field: what a function returns, or what a look-up finds, in one call for many messages' keys. */
  enrich<M extends object, Field extends string, Value, Fallback = never>(
    this: Flow<M, Open>,
    field: Field,
    fn: MessageFunction<M, Value>,
    options?: MapOptions<M, Fallback>,
  ): Fallible<M, Enriched<M, Field, Value | NoInfer<Fallback>>, Open>;
  enrich<M extends object, Field extends string, Key, Value, Required extends boolean = false, Fallback = never>(
    this: Flow<M, Open>,
    field: Field,
    lookup: Lookup<Key, Value>,
    options: LookupOptions<M, NoInfer<Key>, Required, Fallback>,
  ): Fallible<M, Enriched<M, Field, Value | NoInfer<Fallback> | (Required extends true ? never : null)>, Open>;
  enrich(field: string, from: MessageFunction<T, unknown> | Lookup<never, unknown>, options?: object): unknown {
    return this.next(this.draft.addCalling((settings) => enrich(field, from, options, settings)));
  }

  /** Replaces each message with what a Standard Schema makes of it. One that doesn't fit is a bad record. */
  validate<U, Fallback = never>(
    schema: StandardSchemaV1<unknown, U>,
    options?: MapOptions<T, Fallback>,
  ): Fallible<T, U | NoInfer<Fallback>, Open> {
    return this.next(this.draft.addCalling((settings) => validate(schema, options, settings)));
  }

  /** Makes several named calls for each message at once, and gives `{ original, answers, missing }`. */
  scatterGather<Calls extends Scatter<T>, const Rule extends Need<Calls> = 'all', Fallback = never>(
    calls: Calls,
    options?: ScatterOptions<T, Rule, Fallback>,
  ): Fallible<T, Gathered<T, Calls, Rule> | NoInfer<Fallback>, Open> {
    return this.next(this.draft.addCalling((settings) => scatterGather(calls, options, settings)));
  }

  /** Keeps each message in the store until its check returns `true`, or a truthy value that then takes its place. */
  waitUntil<Result>(check: MessageFunction<T, Result>, options?: WaitOptions): Fallible<T, Ready<T, Result>, Open> {
    return this.next(this.draft.addConsuming((settings) => waitUntil(check, options, settings)));
  }

  /** Passes messages on no faster than the rate, such as `50/s` or `['10/s', '10000/day']`. */
  throttle(rate: string | string[], options?: ThrottleOptions<T>): Flow<T, Open> {
    return this.next(this.draft.add(throttle(rate, options)));
  }
}
