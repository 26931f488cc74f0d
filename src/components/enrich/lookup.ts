import { BsonValue } from '../../core/bson-value.ts';
import { currentCall, trackCalls } from '../../core/call-scope.ts';
import { FatalError } from '../../core/errors.ts';
import type { Lookup } from '../../core/lookup.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import { identityOf } from './batches.ts';

export type Found<Key, Value> = ReadonlyMap<Key, Value> | readonly (Value | undefined)[];

const lookupOptions = option.object({ maxKeys: option.optional(option.wholeNumber(1)) });

/** Makes a look-up of a function that is given distinct keys. It returns a Map, or one item for each key in their order. */
export function lookup<Key, Value>(
  find: (keys: Key[], context: { signal: AbortSignal }) => Found<Key, Value> | PromiseLike<Found<Key, Value>>,
  options?: { maxKeys?: number },
): Lookup<Key, Value> {
  option.function(find, 'the first argument of lookup()');
  trackCalls();
  return {
    ...lookupOptions(options, 'lookup()'),
    openFinder: async ({ signal }) => ({
      async find(keys) {
        const found = await find(keys.slice(), { signal: currentCall()?.signal ?? signal });
        if (Array.isArray(found)) return found as Value[];
        if (!(found instanceof Map))
          throw new FatalError(`a look-up must return a Map or an array, but it returned ${show(found)}`);
        return valuesIn(found as Map<Key, Value>, keys);
      },
      close() {},
    }),
  };
}

/** A driver may give an id back as another type, so `7` also finds what the Map has for `7n` or `'7'`. */
function valuesIn<Key, Value>(found: Map<Key, Value>, keys: Key[]): (Value | undefined)[] {
  const textOf = (key: unknown): string =>
    typeof key === 'object' && !(key instanceof BsonValue) ? identityOf(key) : identityOf(String(key as BsonValue));
  const byText = new Map([...found].map(([key, value]) => [textOf(key), value]));
  return keys.map((key) => (found.has(key) ? found.get(key) : byText.get(textOf(key))));
}
