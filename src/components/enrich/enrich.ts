import { isPlainObject } from '../../core/codec.ts';
import type { Component } from '../../core/component.ts';
import { RecordError } from '../../core/errors.ts';
import type { Lookup } from '../../core/lookup.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import type { MessageFunction } from '../caller.ts';
import { type KeyOf, keyOfOption } from '../key-of.ts';
import {
  concurrentOptions,
  lotLimits,
  mapMessages,
  mapOperator,
  type MapOptions,
  type QueueSettings,
  stageOptions,
  type StageOptions,
} from '../map-messages.ts';
import type { Emit } from '../outcome.ts';
import { DEFAULT_LIMIT } from '../parking/lot.ts';
import { Batches } from './batches.ts';

/** The message with one more field, which replaces any that had its name. */
export type Enriched<T, Field extends string, Value> = T extends unknown
  ? { [Name in keyof T as Name extends Field ? never : Name]: T[Name] } & { [Name in Field]: Value }
  : never;

export interface LookupOptions<T, Key, Required extends boolean = boolean, Fallback = never> extends Omit<
  StageOptions<T, Fallback>,
  'threads' | 'remote' | 'maxParked'
> {
  /** The message's key. One that is null or undefined has no value, and is not looked up. */
  by: KeyOf<T, Key | null | undefined>;
  /** Makes a message whose key has no value a bad record. Otherwise its field is null. */
  required?: Required;
}

const fieldOption = option.define("the new field's name", (value) =>
  typeof value === 'string' && value !== '' && value !== '__proto__' ? value : undefined,
);

const lookupOption = option.define('a function, or a look-up such as sql(url).table(name).lookup(column)', (value) =>
  typeof (value as Partial<Lookup<never, unknown>> | null | undefined)?.openFinder === 'function'
    ? (value as Lookup<unknown, unknown>)
    : undefined,
);

const lookupOptions = option.object({
  by: keyOfOption,
  required: option.withDefault(option.boolean, false),
  ...concurrentOptions,
  fallback: stageOptions.fallback,
});

export function enrich<T>(
  field: string,
  from: MessageFunction<T, unknown> | Lookup<never, unknown>,
  options: object | undefined,
  queue: QueueSettings,
): Component<T> {
  fieldOption(field, 'the first argument of enrich()');
  const emit = adding(field);
  if (typeof from === 'function')
    return mapMessages({ kind: 'enrich', fn: from, emit }, options as MapOptions<T, unknown>, queue);
  const lookup = lookupOption(from, 'the second argument of enrich()');
  const { name, fallback, ...settings } = lookupOptions(options, 'enrich()');
  const lot = lotLimits(DEFAULT_LIMIT);
  return {
    kind: 'enrich',
    name,
    definedBy: field,
    calls: true,
    parks: true,
    operator(context) {
      const batches = new Batches(context, lookup, { ...settings, field });
      return mapOperator<T, unknown>(context, batches, emit, {
        concurrency: undefined,
        rate: queue.rate,
        fallback,
        lot,
      });
    },
  };
}

function adding(field: string): Emit<unknown, unknown> {
  return (output, value, message, origin, handled) => {
    if (isPlainObject(message)) return output.push({ ...message, [field]: value }, origin);
    const error = new RecordError(`enrich() adds '${field}' to a plain object, but the message is ${show(message)}`);
    output.fail(message, origin, error, handled);
  };
}
