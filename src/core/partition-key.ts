import { BsonValue } from './bson-value.ts';
import { fnv } from './fnv.ts';
import { encodeDate, encodeDecimal, encodeNumber } from './key-encoding.ts';
import type { StageKey } from './partition.ts';

export type KeyField = StageKey['parts'][number]['field'];

/** A key, or the values at some positions of it. */
export interface PartitionKey {
  readonly fields: readonly KeyField[];
  readonly positions?: readonly number[] | undefined;
}

/** Undefined if the message lacks the key. */
export function textOfKey({ fields, positions }: PartitionKey, message: unknown): string | undefined {
  const given = fields.map((field) =>
    typeof field === 'string' ? (message as Record<string, unknown> | null | undefined)?.[field] : field(message),
  );
  // One function may give all parts of a key.
  const values = given.length === 1 && Array.isArray(given[0]) ? (given[0] as unknown[]) : given;
  return values.includes(undefined) ? undefined : textOfValue(positions?.map((at) => values[at]) ?? values);
}

/** Undefined also if the key's function throws. The stage that needs the key will then say so. */
export function keyTextOf(key: PartitionKey, message: unknown): string | undefined {
  try {
    return textOfKey(key, message);
  } catch {
    return undefined;
  }
}

/**
 * Values that any stage may take for equal have one text: `7`, `7n`, `'7'` and `'7.00'` do. Which partition or shard a record is
 * in follows from it, so it is part of the store's format.
 */
export function textOfValue(value: unknown): string {
  if (typeof value === 'string') return encodeDecimal(value) ?? `t${value}`;
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isNaN(value))) return encodeNumber(value);
  if (Array.isArray(value)) return value.map(textOfValue).join('\0');
  if (value instanceof BsonValue) return textOfValue(value.text);
  if (value instanceof Date && !Number.isNaN(value.getTime())) return `d${encodeDate(value)}`;
  if (value instanceof Uint8Array) return `x${Buffer.from(value).toString('hex')}`;
  if (value instanceof Promise) value.catch(() => {});
  return typeof value === 'boolean' ? `b${value}` : '';
}

/** FNV-1a, whose high bits are then mixed into the low ones. */
export function bucketOf(text: string, count: number): number {
  let hash = fnv(text);
  hash = Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d);
  return ((hash ^ (hash >>> 13)) >>> 0) % count;
}

export function nameOfKey(fields: readonly KeyField[]): string {
  return fields.map((field) => (typeof field === 'string' ? `'${field}'` : 'a function')).join(' and ');
}
