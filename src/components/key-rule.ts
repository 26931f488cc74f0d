import { BsonValue } from '../core/bson-value.ts';
import { isPlainObject } from '../core/codec.ts';
import { RecordError } from '../core/errors.ts';
import { option, type Option } from '../core/options.ts';
import { show } from '../core/show.ts';

export type KeyValue = string | number | bigint | boolean | Date | BsonValue | Uint8Array | null | readonly KeyValue[];

/** A field's name, or a function that depends on nothing but the message. */
export type KeyField<T> = (keyof T & string) | ((message: T) => KeyValue | undefined | readonly unknown[]);

/** `{ decimal }` and `{ text }` say how text is compared, where the source's columns don't. */
export type KeyPart<T> = KeyField<T> | { decimal: KeyField<T> } | { text: KeyField<T> };

export type Key<T> = KeyPart<T> | readonly KeyPart<T>[];

export type SortPart<T> = KeyPart<T> | { descending: KeyPart<T> };

export type SortKey<T> = SortPart<T> | readonly SortPart<T>[];

/** What the key `K` gives for a message. */
export type ValueOfKey<T, K> = K extends readonly unknown[]
  ? { -readonly [Index in keyof K]: ValueOfKey<T, K[Index]> }
  : K extends keyof T
    ? Exclude<T[K], undefined>
    : K extends (message: T) => infer Value
      ? Exclude<Value, undefined>
      : K extends { decimal: infer Field } | { text: infer Field }
        ? ValueOfKey<T, Field>
        : never;

/** A checked key. */
export interface KeyRule {
  readonly parts: readonly Part[];
  readonly isList: boolean;
}

export type Field = string | ((message: unknown) => unknown);

export interface Part {
  readonly field: Field;
  readonly as?: 'decimal' | 'text';
  readonly descending?: true;
}

function parsePart(given: unknown, wrappers: readonly string[]): Part | undefined {
  if (typeof given === 'function' || (typeof given === 'string' && given !== '')) return { field: given as Field };
  const entries = isPlainObject(given) ? Object.entries(given) : [];
  if (entries.length !== 1 || !wrappers.includes(entries[0]![0])) return undefined;
  const [name, inner] = entries[0]!;
  const part = parsePart(inner, name === 'descending' ? ['decimal', 'text'] : []);
  return part && (name === 'descending' ? { ...part, descending: true } : { ...part, as: name as 'decimal' | 'text' });
}

function ruleOption(...wrappers: string[]): Option<KeyRule> {
  const forms = wrappers.map((name) => `{ ${name}: … }`).join(', ');
  return option.define(`a field's name, a function, ${forms}, or a list of these`, (given) => {
    const isList = Array.isArray(given);
    const parts = (isList ? given : [given]).map((part) => parsePart(part, wrappers));
    return parts.length > 0 && parts.every((part) => part !== undefined) ? { parts, isList } : undefined;
  });
}

export const keyOption = ruleOption('decimal', 'text');
export const sortKeyOption = ruleOption('decimal', 'text', 'descending');

export function valueOfField(field: Field, message: unknown): unknown {
  if (typeof field === 'function') {
    const given = field(message);
    // A promise is refused as a key, and its rejection must not end the process first.
    if (given instanceof Promise) given.catch(() => {});
    return given;
  }
  const value = (message as Record<string, unknown> | null | undefined)?.[field];
  if (value !== undefined) return value;
  const found = isPlainObject(message) ? `has the fields ${show(Object.keys(message))}` : `is ${show(message)}`;
  throw new RecordError(`the key '${field}' is missing: the message ${found}. A key may be null, but not undefined`);
}
