import { RecordError } from 'millrace';
import { show, toJson } from 'millrace/kit';
import { EXPECTED } from './cell-reader.ts';
import type { Column } from './columns.ts';
import { isIsoDate } from './dates.ts';
import { type DecimalMark, plainDecimal, withoutScale } from './numbers.ts';

const WHOLE = /^-?\d+$/;

/** A value as text that its column reads back the same. An empty cell is the empty text. */
export function cellText(value: unknown, column: Column, mark: DecimalMark | undefined): string {
  const { name, type } = column;
  if (type === 'text') return typeof value === 'string' ? value : anyText(value);
  if (value === null || value === undefined) {
    if (column.nullable) return '';
    throw new RecordError(`${name} is empty. Declare it as '${type}?' if it may be`);
  }
  const text = typedText(value, column);
  if (text === undefined) throw new RecordError(`${name} is ${show(value)}, which is not ${expectedOf(column)}`);
  return mark === ',' && type !== 'date' ? text.replace('.', ',') : text;
}

export function anyText(value: unknown): string {
  if (typeof value === 'string') return value;
  if (value === null || value === undefined) return '';
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  const json = toJson(value);
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}

function typedText(value: unknown, { type, format, scale }: Column): string | undefined {
  if (type === 'date') {
    const date = value instanceof Date ? value.toJSON()?.replace('T00:00:00.000Z', '') : value;
    if (typeof date !== 'string' || !isIsoDate(date)) return undefined;
    return format ? format.write(date) : date;
  }
  if (type === 'boolean') return typeof value === 'boolean' ? String(value) : undefined;
  if (typeof value === 'number' && type !== 'decimal')
    return (type === 'number' ? Number.isFinite(value) : Number.isSafeInteger(value)) ? String(value) : undefined;
  const plain = plainDecimal(value);
  if (plain === undefined) return undefined;
  if (type === 'integer' || type === 'bigint') return WHOLE.test(plain) ? plain : undefined;
  return scale === undefined ? plain : withoutScale(plain, scale);
}

function expectedOf({ type, format, scale }: Column): string {
  if (format) return `a date as YYYY-MM-DD that ${format.text} can hold`;
  return scale === undefined ? EXPECTED[type] : `a decimal number with at most ${scale} places`;
}
