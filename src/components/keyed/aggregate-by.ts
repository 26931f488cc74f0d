import type { Component } from '../../core/component.ts';
import type { Duration } from '../../core/duration.ts';
import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { Declared } from '../key-columns.ts';
import { keyOption } from '../key-rule.ts';
import { Gatherer, type GroupRules, type ReleaseReason } from './gatherer.ts';
import { keyedOperator } from './keyed-stage.ts';
import { openKeys } from './keys.ts';
import { Reducer, reduceOptions } from './reducer.ts';
import { type TimeWindow, windowOption } from './windows.ts';

/** What every group of `aggregateBy` has, beside its `parts` or its `value`. */
export interface KeyedGroup<Key> {
  key: Key;
  /** How many messages are in it. */
  count: number;
  /** The option that released it, the `end` of the input, or that its one message came `late`. */
  reason: ReleaseReason;
}

/** `More` is what else `until` sees of the group. */
export interface AggregateByOptions<T, Key, More = unknown> {
  name?: string;
  /** Releases a group at this many messages. A function may leave it to a later message to say. */
  size?: number | ((message: T) => number | null | undefined);
  /** Releases the group if it returns a truthy value. The group includes the message. */
  until?: (message: T, group: { key: Key; count: number } & More) => unknown;
  /** Releases a group that has had no message for this long. */
  idle?: Duration;
  /** Releases a group this long after its first message. */
  deadline?: Duration;
  /** A message's number in its group. Parts are put in this order, and a number that the group has is filtered. */
  sequence?: (message: T) => number | bigint;
  /** For this long after a group's release, messages with its key are late, and start no new group. */
  remember?: Duration;
}

/** Gives each key a group in each window: of this length by arrival, or by the messages' own time. */
export interface WindowOptions<T> {
  window: Duration | TimeWindow<T>;
}

export interface Windowed {
  /** `end` is the start of the next. */
  window: { start: Date; end: Date };
}

const aggregateByOptions = option.object({
  name: option.optional(option.name),
  size: option.optional((value, label) => (typeof value === 'function' ? value : option.wholeNumber(1)(value, label))),
  until: option.optional(option.function),
  idle: option.optional(option.positiveDuration),
  deadline: option.optional(option.positiveDuration),
  window: option.optional(windowOption),
  sequence: option.optional(option.function),
  remember: option.optional(option.positiveDuration),
  ...reduceOptions,
});

/** What a keyed pattern must know of the flow before it. */
export interface Upstream {
  readonly declared: Declared;
  readonly isPolling: boolean;
}

export function aggregateBy(key: unknown, options: unknown, { declared, isPolling }: Upstream): Component {
  const rule = keyOption(key, 'the first argument of aggregateBy()');
  const settings = aggregateByOptions(options, 'aggregateBy()');
  const { name, size, until, idle, deadline, window, remember } = settings;
  const createReducer = Reducer.for('aggregateBy()', settings);
  if (isPolling && !(size ?? until ?? idle ?? deadline ?? window)) {
    throw new RefusedError(
      'aggregateBy() would never release a group, as a polling flow has no end. Give it a size, until, idle, deadline or window',
    );
  }
  return {
    kind: 'aggregateBy',
    latecomers: { fate: 'regrouped' },
    name,
    definedBy: key,
    key: rule,
    needsOrder: window?.own !== undefined,
    holds: true,
    remembers: remember !== undefined || window?.own !== undefined,
    endsSplits: true,
    operator: (context) =>
      keyedOperator(
        context,
        async () =>
          new Gatherer(context, await openKeys(rule, declared, context), settings as GroupRules, createReducer?.()),
      ),
  };
}
