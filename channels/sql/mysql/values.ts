import { RecordError, type StoredColumns } from 'millrace';
import { parseJson, show } from 'millrace/kit';
import mysql, { type FieldPacket } from 'mysql2';
import type { ResultColumn } from '../dialect.ts';
import type { Parser } from '../page-rows.ts';
import { q } from '../statement.ts';
import { type Column, looseColumn } from '../table.ts';
import { parseTimestamp } from '../timestamps.ts';
import { checkedBytes, checkedText, jsonOf, textOf, wholeNumberOf } from '../values.ts';

export function quote(identifier: string): string {
  return mysql.escapeId(identifier, true);
}

/** Checked digits, which are sent without quotes. In quotes, MySQL would compare them as a float. */
class Numeral {
  readonly digits: string;

  constructor(digits: string) {
    this.digits = digits;
  }

  toString(): string {
    return this.digits;
  }
}

const NUMERAL = /^[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?$/i;

/** A value gets its column's kind, because MySQL compares text with a number by whatever number the text starts with. */
export function bind(value: unknown, column: Column, isInserted: boolean = false): unknown {
  if (value === null) return null;
  const { kind, name } = column;
  if (kind === 'json') return jsonOf(value);
  if (typeof value === 'string') {
    const checked = checkedText(column.type === 'date' ? dayOf(value) : value, column);
    return isInserted && typeof checked === 'string' ? checked : bindText(checked, column);
  }
  if (typeof value === 'number') {
    if (!Number.isFinite(value)) throw new RecordError(`${name} is ${value}, which MySQL can't store`);
    if (kind === 'integer' && !Number.isInteger(value))
      throw new RecordError(`${name} is ${value}, but its column holds whole numbers`);
    return kind === 'text' ? String(value) : value;
  }
  if (typeof value === 'bigint') return kind === 'text' ? String(value) : value;
  if (typeof value === 'boolean') return kind === 'text' ? String(value) : Number(value);
  if (value instanceof Uint8Array) return checkedBytes(value, column);
  return bindText(value instanceof Date ? value : textOf(value, column), column);
}

/** With its time of day, a date would match no stored one, and MySQL would round it up just before midnight. */
function dayOf(text: string): string {
  return text.length > 10 && /^\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+Z?$/.test(text) ? text.slice(0, 10) : text;
}

function bindText(value: string | Date, column: Column): unknown {
  const { kind, name } = column;
  if (typeof value !== 'string') {
    const iso = textOf(value, column);
    if (column.type === 'date') return dayOf(iso);
    return kind === 'text' ? iso : bindText(iso.slice(0, -1).replace('T', ' '), column);
  }
  if (kind !== 'integer' && kind !== 'decimal' && kind !== 'float') return value;
  if (NUMERAL.test(value)) return new Numeral(value);
  throw new RecordError(`${name} is ${show(value)}, but its column holds numbers`);
}

/** A bound value as SQL. Sessions have backslash escapes on and use UTF-8, which the driver's escaping needs. */
export function literal(bound: unknown): string {
  if (typeof bound === 'number') return `${bound}`;
  return bound instanceof Numeral ? bound.digits : mysql.escape(bound as string);
}

const { Types } = mysql;
const ENUM_OR_SET = 256 | 2048;

const BINARY = 63;

const HOLDS: [StoredColumns[string], number[]][] = [
  ['integer', [Types.TINY, Types.SHORT, Types.INT24, Types.LONG, Types.LONGLONG, Types.YEAR]],
  ['decimal', [Types.DECIMAL, Types.NEWDECIMAL]],
  ['number', [Types.FLOAT, Types.DOUBLE]],
  ['date', [Types.DATE]],
  ['timestamp', [Types.DATETIME, Types.TIMESTAMP]],
  ['json', [Types.JSON, Types.GEOMETRY]],
  ['text', [Types.TIME, Types.NULL]],
];

function heldBy({ columnType, characterSet, extendedFormat }: FieldPacket): StoredColumns[string] {
  if (extendedFormat === 'json') return 'json';
  return HOLDS.find(([, types]) => types.includes(columnType!))?.[0] ?? (characterSet === BINARY ? 'bytes' : 'text');
}

export function resultColumnOf(field: FieldPacket): ResultColumn {
  const { name, columnType, flags } = field;
  const holds = heldBy(field);
  const column = { ...looseColumn(name, { quote }, holds === 'decimal' ? holds : 'other'), holds };
  // A FLOAT is printed with too few digits, and the others sort by a number that they don't show.
  if (columnType === Types.FLOAT) return { ...column, exact: q`${column.sql} + 0e0` };
  return columnType === Types.BIT || Number(flags) & ENUM_OR_SET ? { ...column, exact: q`${column.sql} + 0` } : column;
}

export function parserOf({ columnType, extendedFormat }: FieldPacket): Parser | undefined {
  if (columnType === Types.JSON || extendedFormat === 'json') return parseJson;
  if (columnType === Types.LONGLONG) return wholeNumberOf;
  return columnType === Types.DATETIME || columnType === Types.TIMESTAMP ? parseTimestamp : undefined;
}
