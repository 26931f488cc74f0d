import type { Component } from '../../core/component.ts';
import type { Duration } from '../../core/duration.ts';
import { option } from '../../core/options.ts';
import { keyOption } from '../key-rule.ts';
import type { Upstream } from './aggregate-by.ts';
import { keyedOperator } from './keyed-stage.ts';
import { openKeys } from './keys.ts';
import { Resequencer, type SequenceRules } from './resequencer.ts';

export interface ResequenceOptions<T> {
  name?: string;
  /** A message's number among those of its key. */
  sequence: (message: T) => number | bigint;
  /** The number that each key starts at. Default 1. */
  first?: number;
  /** How long a message waits for those before it. Then the gaps before it are given up. By default it waits to the end. */
  timeout?: Duration;
  /** What becomes of a message whose number has come before, or was given up. Default `fail`: it is a bad record. */
  late?: 'fail' | 'pass' | 'filter';
  /** How long a quiet key's next number is kept. Default `7d` with a `timeout`, and otherwise to the end. */
  remember?: Duration;
}

const resequenceOptions = option.object({
  name: option.optional(option.name),
  sequence: option.function,
  first: option.withDefault(option.wholeNumber(0), 1),
  timeout: option.optional(option.positiveDuration),
  late: option.withDefault(option.oneOf('fail', 'pass', 'filter'), 'fail'),
  remember: option.optional(option.positiveDuration),
});

const WEEK = 7 * 86_400_000;

export function resequence(key: unknown, options: unknown, { declared }: Upstream): Component {
  const rule = keyOption(key, 'the first argument of resequence()');
  const { name, ...settings } = resequenceOptions(options, 'resequence()');
  // With no timeout, a key that was forgotten would wait for its first number for ever.
  if (settings.timeout !== undefined) settings.remember ??= WEEK;
  return {
    kind: 'resequence',
    name,
    definedBy: key,
    key: rule,
    holds: true,
    remembers: true,
    keepsShape: true,
    operator: (context) =>
      keyedOperator(
        context,
        async () => new Resequencer(context, await openKeys(rule, declared, context), settings as SequenceRules),
      ),
  };
}
