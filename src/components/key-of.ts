import { BsonValue } from '../core/bson-value.ts';
import { RecordError } from '../core/errors.ts';
import { option } from '../core/options.ts';
import { show } from '../core/show.ts';

type Scalar = string | number | bigint | BsonValue;

/** The name of a field of the message, or a function of it. */
export type KeyOf<T, Key = Scalar> = (keyof T & string) | ((message: T) => Key);

export const keyOfOption = option.define(
  "a field's name or a function",
  (value): ((message: unknown) => unknown) | undefined => {
    if (typeof value === 'string' && value !== '')
      return (message) => (message as Record<string, unknown> | null)?.[value];
    return typeof value === 'function' ? (value as (message: unknown) => unknown) : undefined;
  },
);

/** `7`, `7n` and `'7'` are one key. */
export function keyText(key: unknown, user: string): string {
  if (typeof key === 'string' || typeof key === 'number' || typeof key === 'bigint' || key instanceof BsonValue)
    return String(key);
  throw new RecordError(`${user} was given the key ${show(key)}. It must be text or a number`);
}
