import type { StandardSchemaV1 } from '@standard-schema/spec';
import { aggregate, type AggregateOptions, type Group, type ReducedGroup } from '../components/aggregate.ts';
import type { MessageFunction } from '../components/caller.ts';
import { ownComponent } from '../components/chunk-operator.ts';
import { type Delay, delay, type DelayOptions } from '../components/delay.ts';
import { enrich, type Enriched, type LookupOptions } from '../components/enrich/enrich.ts';
import type { FailedMessage } from '../components/fan-out/on-error.ts';
import type { RouteKey } from '../components/fan-out/route.ts';
import { filter } from '../components/filter.ts';
import type { Key, SortKey, ValueOfKey } from '../components/key-rule.ts';
import {
  aggregateBy,
  type AggregateByOptions,
  type KeyedGroup,
  type Windowed,
  type WindowOptions,
} from '../components/keyed/aggregate-by.ts';
import { batch, type BatchOptions } from '../components/keyed/batch.ts';
import { dedupe, type DedupeOptions } from '../components/keyed/dedupe.ts';
import type { ReduceOptions } from '../components/keyed/reducer.ts';
import { resequence, type ResequenceOptions } from '../components/keyed/resequence.ts';
import type { MapOptions, StageOptions } from '../components/map-messages.ts';
import { join, type Joined, type JoinOptions, type JoinType } from '../components/ordered/join.ts';
import { type Match, match, type MatchOptions } from '../components/ordered/match/match.ts';
import { ordered, type OrderedPattern } from '../components/ordered/ordered.ts';
import type { OrderedOptions } from '../components/ordered/sizes.ts';
import { merge, sort } from '../components/ordered/sort.ts';
import { queue, type QueueOptions } from '../components/queue/queue.ts';
import type { StoreSink } from '../components/results.ts';
import {
  type Gathered,
  type Need,
  type Scatter,
  scatterGather,
  type ScatterOptions,
} from '../components/scatter-gather.ts';
import { type Parts, split } from '../components/split/split.ts';
import { throttle, type ThrottleOptions } from '../components/throttle.ts';
import { transform } from '../components/transform.ts';
import { validate } from '../components/validate.ts';
import { type Ready, type WaitOptions, waitUntil } from '../components/wait-until.ts';
import type { Sink } from '../core/channel.ts';
import type { Component } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import type { Lookup } from '../core/lookup.ts';
import type { MessageContext } from '../core/message-context.ts';
import type { FlowPlan } from '../core/plan.ts';
import { show } from '../core/show.ts';
import type { AfterRoute, BranchesByField, BranchesByKey, Exactly, SubFlow } from './branches.ts';
import { Draft, type WriteOptions } from './draft.ts';
import { type FanOutOptions, FanOuts, type RouteOptions } from './fan-outs.ts';

/** A flow whose last stage calls a function for each `Given`, so that `onError` can follow. */
type Fallible<Given, T, Open extends unknown[]> = Flow<T, Open> & { readonly given?: [Given] };

/** Another input, whatever splits are open in it. */
type Other<T> = { readonly message?: T; readonly write: unknown };

/**
 * A flow that has a source but no sink yet. `T` is the type of its messages, and `Open` lists the originals of the
 * splits that no aggregate has closed, innermost first. Each method returns a new flow.
 */
export class Flow<T, Open extends unknown[] = []> {
  readonly #draft: Draft;
  /** Never set. They make the compiler tell flows with different messages or open splits apart. */
  declare readonly open?: Open;
  declare readonly message?: T;

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  /** Replaces each message with what the function returns. */
  transform<U, Fallback = never>(
    fn: MessageFunction<T, U>,
    options?: MapOptions<T, Fallback>,
  ): Fallible<T, U | NoInfer<Fallback>, Open> {
    return new Flow(this.#draft.addCalling((settings) => transform(fn, options, settings)));
  }

  /** Keeps the messages for which the function returns a truthy value. */
  filter<U extends T>(
    keep: (message: T, context: MessageContext) => message is U,
    options?: MapOptions<T, false>,
  ): Fallible<T, U, Open>;
  filter(keep: MessageFunction<T, unknown>, options?: MapOptions<T, unknown>): Fallible<T, T, Open>;
  filter(keep: MessageFunction<T, unknown>, options?: MapOptions<T, unknown>): Fallible<T, T, Open> {
    return new Flow(this.#draft.addCalling((settings) => filter(keep, options, settings)));
  }

  /** Replaces each message with its parts: those of an array or an iterator, or the records of a source. */
  split<U>(
    fn: MessageFunction<T, Parts<U>>,
    options?: StageOptions<T, Parts<NoInfer<U>>>,
  ): Fallible<T, U, [T, ...Open]> {
    return new Flow(this.#draft.addConsuming((settings) => split(fn, options, settings)));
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
    return new Flow(this.#draft.addCalling((settings) => enrich(field, from, options, settings)));
  }

  /** Replaces each message with what a Standard Schema makes of it. One that doesn't fit is a bad record. */
  validate<U, Fallback = never>(
    schema: StandardSchemaV1<unknown, U>,
    options?: MapOptions<T, Fallback>,
  ): Fallible<T, U | NoInfer<Fallback>, Open> {
    return new Flow(this.#draft.addCalling((settings) => validate(schema, options, settings)));
  }

  /** Makes several named calls for each message at once, and gives `{ original, answers, missing }`. */
  scatterGather<Calls extends Scatter<T>, const Rule extends Need<Calls> = 'all', Fallback = never>(
    calls: Calls,
    options?: ScatterOptions<T, Rule, Fallback>,
  ): Fallible<T, Gathered<T, Calls, Rule> | NoInfer<Fallback>, Open> {
    return new Flow(this.#draft.addCalling((settings) => scatterGather(calls, options, settings)));
  }

  /** Keeps each message in the store until its check returns `true`, or a truthy value that then takes its place. */
  waitUntil<Result>(check: MessageFunction<T, Result>, options?: WaitOptions): Fallible<T, Ready<T, Result>, Open> {
    return new Flow(this.#draft.addConsuming((settings) => waitUntil(check, options, settings)));
  }

  /** Passes messages on no faster than the rate, such as `50/s` or `['10/s', '10000/day']`. */
  throttle(rate: string | string[], options?: ThrottleOptions<T>): Flow<T, Open> {
    return new Flow(this.#draft.addConsuming((queue) => throttle(rate, options, queue)));
  }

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
    return new Flow(this.#draft.add(aggregate(options)));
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
    return new Flow(this.#draft.add(aggregateBy(key, options, this.#draft)));
  }

  /** Gathers messages into lists, by count, bytes or time. A list has committed before a later stage gets it. */
  batch(options: BatchOptions<T>): Flow<T[]> {
    return new Flow(this.#draft.add(batch(options, this.#draft)));
  }

  /** Passes each key's messages on in the order of their numbers. */
  resequence(key: Key<T>, options: ResequenceOptions<T>): Flow<T, Open> {
    return new Flow(this.#draft.add(resequence(key, options, this.#draft)));
  }

  /** Filters a message if one with an equal key has passed. */
  dedupe(key: Key<T>, options?: DedupeOptions): Flow<T, Open> {
    return new Flow(this.#draft.add(dedupe(key, options, this.#draft)));
  }

  /** Keeps each message in the store until it is due. */
  delay(wait: Delay<T>, options?: DelayOptions): Flow<T, Open> {
    return new Flow(this.#draft.add(delay(wait, options)));
  }

  /** Adds a component of your own, such as `chunkOperator` makes. */
  pipe<U>(component: Component<T, U>): Flow<U, Open> {
    return new Flow(this.#draft.add(ownComponent(component)));
  }

  /** Gives all messages in the order of a key, once the input has ended. Equal ones keep their order. */
  sort(by: SortKey<T>, options?: OrderedOptions): Flow<T> {
    return this.#scan(sort(by, options), []);
  }

  /** Gives the messages of this flow and others as one flow, in the order of a key. */
  merge<U>(others: Other<U> | readonly Other<U>[], by: SortKey<T | NoInfer<U>>, options?: OrderedOptions): Flow<T | U> {
    return this.#scan(merge([this, others].flat().length, by, options), [others].flat());
  }

  /** Gives `{ left, right }` for each two messages, of this flow and the other, whose keys are equal. */
  join<Right, Type extends JoinType = 'inner'>(
    right: Other<Right>,
    options: JoinOptions<T, NoInfer<Right>, Type>,
  ): Flow<Joined<T, Right, Type>> {
    return this.#scan(join(options), [right]);
  }

  /** Pairs the messages of this flow and the other, each at most once, and says what became of each. */
  match<Right>(right: Other<Right>, options: MatchOptions<T, NoInfer<Right>>): Flow<Match<T, Right>> {
    return this.#scan(match(options), [right]);
  }

  /** Keeps messages in the store, so that the stages behind it work at their own pace. */
  queue(name: string, options?: QueueOptions<T>): Flow<T, Open> {
    return new Flow(this.#draft.addQueue(queue(name, options)));
  }

  /** Sends each message to the branch that a field or a function names, or else to `otherwise`. */
  route<Field extends keyof T & string, Branches extends BranchesByField<T, Open, Field>>(
    field: Field,
    branches: Branches & NoInfer<Exactly<Branches, T[Field]>>,
    options?: RouteOptions,
  ): AfterRoute<Branches, Open>;
  route<Key extends RouteKey, Branches extends BranchesByKey<T, Open, Key>>(
    by: MessageFunction<T, Key>,
    branches: Branches & NoInfer<Exactly<Branches, Key>>,
    options?: RouteOptions,
  ): AfterRoute<Branches, Open>;
  route(by: MessageFunction<T, unknown> | string, branches: unknown, options?: RouteOptions): unknown {
    return this.#fanOuts.route(by, branches, options);
  }

  /** Ends the flow in several sinks or sub-flows, each of which gets every message. */
  multicast(branches: Record<string, SubFlow<T, Open>>, options?: FanOutOptions): FlowPlan {
    return this.#fanOuts.multicast(branches, options);
  }

  /** Gives a sink or a sub-flow every message, and passes them on too. */
  tap(branch: SubFlow<T, Open>, options?: FanOutOptions): Flow<T, Open> {
    return new Flow(this.#fanOuts.tap(branch, options));
  }

  /** Gives a sink or a sub-flow the messages that the stage before has failed on, which are then no bad records. */
  onError<Given>(
    this: Flow<T, Open> & { readonly given?: [Given] },
    branch: SubFlow<FailedMessage<NoInfer<Given>>>,
    options?: FanOutOptions,
  ): Flow<T, Open> {
    return new Flow(this.#fanOuts.onError(branch, options));
  }

  /** Lets the state of a stage, source or sink that has left the flow be deleted, where that holds no messages. */
  discardState(id: string): Flow<T, Open> {
    return new Flow(this.#draft.discarding(id));
  }

  /** Ends the flow. */
  write<Receipt>(sink: Sink<T, Receipt> | StoreSink<T>, options?: WriteOptions): FlowPlan {
    return this.#draft.finish(sink, options);
  }

  get #fanOuts(): FanOuts {
    return new FanOuts(this.#draft, {
      flowOf: (draft: Draft) => new Flow(draft),
      draftOf: (flow) => Flow.#draftOf(flow),
    });
  }

  #scan<Out>(pattern: OrderedPattern, others: readonly unknown[]): Flow<Out> {
    const drafts = [this, ...others].map((flow) => {
      const draft = Flow.#draftOf(flow);
      if (draft) return draft;
      throw new RefusedError(
        `the other input of ${pattern.kind}() must be a flow with no sink, such as read(source), but it is ${show(flow)}`,
      );
    });
    const { ends, start } = ordered(pattern, drafts);
    return new Flow(
      Draft.converge(
        drafts.map((draft, index) => ({ draft, component: ends[index]! })),
        start,
      ),
    );
  }

  static #draftOf(flow: unknown): Draft | undefined {
    return flow instanceof Flow ? flow.#draft : undefined;
  }
}
