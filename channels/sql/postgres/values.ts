import type { StoredColumns } from 'millrace';
import { parseJson } from 'millrace/kit';
import pg from 'pg';
import type { Parser } from '../page-rows.ts';
import type { Column, Kind } from '../table.ts';
import { parseTimestamp } from '../timestamps.ts';
import { checkedBytes, checkedText, jsonOf, textOf, wholeNumberOf } from '../values.ts';

/** Everything is bound as the text that its column's type reads, which a COPY may then send in binary. A number stands for its digits. */
export function bind(value: unknown, column: Column): unknown {
  if (value === null) return null;
  if (column.kind === 'json') return jsonOf(value);
  if (typeof value === 'string') {
    const checked = checkedText(value, column);
    return typeof checked === 'string' ? checked : textOf(checked, column);
  }
  if (typeof value === 'number') return Object.is(value, -0) && column.kind === 'float' ? '-0' : value;
  if (typeof value === 'boolean')
    return column.kind === 'integer' || column.kind === 'decimal' ? Number(value) : String(value);
  if (typeof value === 'bigint') return String(value);
  if (Array.isArray(value) && column.kind !== 'text') return arrayOf(value, column);
  if (!(value instanceof Uint8Array)) return textOf(value, column);
  return `\\x${Buffer.from(checkedBytes(value, column)).toString('hex')}`;
}

const ELEMENT_KINDS: Record<string, Kind> = {
  'json[]': 'json',
  'jsonb[]': 'json',
  'timestamp without time zone[]': 'timestamp',
  'timestamp with time zone[]': 'instant',
};

function arrayOf(items: readonly unknown[], column: Column): string {
  const element: Column = { ...column, kind: ELEMENT_KINDS[column.type] ?? 'other' };
  const isJson = element.kind === 'json';
  const texts = items.map((item) => {
    if (item === null || item === undefined) return 'NULL';
    return Array.isArray(item) && !isJson ? arrayOf(item, column) : quoteElement(bind(item, element));
  });
  return `{${texts.join(',')}}`;
}

/** One bound value in the text of an array. */
export function quoteElement(bound: unknown): string {
  if (typeof bound !== 'string') return bound === null ? 'NULL' : `${bound as number}`;
  return `"${bound.includes('"') || bound.includes('\\') ? bound.replaceAll(/["\\]/g, '\\$&') : bound}"`;
}

/** `Number` leaves compiled code for each text that it hasn't seen. */
function parseWhole(text: string): number | bigint {
  if (text.length > 15 || text.startsWith('-')) return wholeNumberOf(text);
  let number = 0;
  for (let at = 0; at < text.length; at++) number = number * 10 + text.charCodeAt(at) - 48;
  return number;
}

const parseBytes = (text: string): Buffer => Buffer.from(text.slice(2), 'hex');
const asItIs = (text: string): string => text;

/** The ids of a type and of its array type, from pg_type, what it holds, and its parser. Other types come as text. */
const TYPES: [id: number, arrayId: number, holds: StoredColumns[string], parse?: (text: string) => unknown][] = [
  [16, 1000, 'boolean', (text) => text === 't'],
  [17, 1001, 'bytes', parseBytes],
  [20, 1016, 'integer', parseWhole],
  [21, 1005, 'integer', parseWhole],
  [23, 1007, 'integer', parseWhole],
  [25, 1009, 'text'],
  [114, 199, 'json', parseJson],
  [700, 1021, 'number', Number],
  [701, 1022, 'number', Number],
  [1042, 1014, 'text'],
  [1043, 1015, 'text'],
  [1082, 1182, 'date'],
  [1114, 1115, 'timestamp', parseTimestamp],
  [1184, 1185, 'timestamp', parseTimestamp],
  [1700, 1231, 'decimal'],
  [2950, 2951, 'text'],
  [3802, 3807, 'json', parseJson],
];

export function heldBy(typeId: number): StoredColumns[string] {
  return TYPES.find(([id]) => id === typeId)?.[2] ?? (PARSERS.has(typeId) ? 'json' : 'text');
}

const splitArray = pg.types.getTypeParser(1009 as never) as (text: string) => unknown[];

function parseItems(items: unknown[], parse: (text: string) => unknown): unknown[] {
  return items.map((item) =>
    Array.isArray(item) ? parseItems(item, parse) : item === null ? null : parse(item as string),
  );
}

export const PARSERS: ReadonlyMap<number, Parser | undefined> = new Map(
  TYPES.flatMap(([id, arrayId, , parse]): [number, Parser | undefined][] => [
    [id, parse],
    [arrayId, (text: string) => parseItems(splitArray(text), parse ?? asItIs)],
  ]),
);
