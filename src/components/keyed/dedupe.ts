import type { Component } from '../../core/component.ts';
import type { Duration } from '../../core/duration.ts';
import { RecordError, RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { KeyReader } from '../key-order.ts';
import { keyOption } from '../key-rule.ts';
import type { Upstream } from './aggregate-by.ts';
import { keyedOperator, type Pattern } from './keyed-stage.ts';
import { openKeys } from './keys.ts';

export interface DedupeOptions {
  name?: string;
  /** How long after a message has passed its key is remembered. A polling flow must say. Otherwise: to the end. */
  within?: Duration;
}

const dedupeOptions = option.object({
  name: option.optional(option.name),
  within: option.optional(option.positiveDuration),
});

const SEEN = 1;

export function dedupe(key: unknown, options: unknown, { declared, isPolling }: Upstream): Component {
  const rule = keyOption(key, 'the first argument of dedupe()');
  const { name, within } = dedupeOptions(options, 'dedupe()');
  if (isPolling && within === undefined)
    throw new RefusedError("dedupe() in a polling flow must say how long it remembers a key, as in { within: '7d' }");
  return {
    kind: 'dedupe',
    name,
    definedBy: key,
    key: rule,
    remembers: true,
    latecomers: { fate: 'unchecked' },
    keepsShape: true,
    operator: (context) =>
      keyedOperator(context, async () => receiver(await openKeys(rule, declared, context), within)),
  };
}

function receiver(keys: KeyReader, within: number | undefined): Pattern<unknown, typeof SEEN> {
  return {
    form: 'seen keys',
    keys,
    receive(slot, message, origin, { output, now }) {
      if (slot.value === SEEN) return output.filter(origin);
      const key = keys.valueOf(message);
      if (Array.isArray(key) ? key.every(isBlank) : isBlank(key))
        throw new RecordError('the key is null or empty, so nothing tells this message from others that have none');
      slot.value = SEEN;
      if (within !== undefined) slot.due = now + Math.ceil(within);
      output.push(message, origin);
    },
    expire: (slot) => slot.clear(),
  };
}

function isBlank(value: unknown): boolean {
  return value === null || value === '';
}
