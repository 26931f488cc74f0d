import { RecordError } from 'millrace';
import { show, toJson } from 'millrace/kit';
import { refuseHalfPairs } from '../half-pairs.ts';
import type { Column } from './table.ts';
import { withOffset, withoutOffset } from './timestamps.ts';

const DECIMAL = /^[-+]?(\d*)(?:\.(\d*))?(?:e([-+]?\d+))?$/i;

export type Row = Record<string, unknown>;

export function isRow(value: unknown): value is Row {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Uint8Array);
}

export function asRow(value: unknown): Row {
  if (isRow(value)) return value;
  throw notARow(value);
}

export function notARow(value: unknown): RecordError {
  return new RecordError(`a table's row must be an object with fields, but it is ${show(value)}`);
}

/** A number if that is safe, and else a bigint. */
export function wholeNumberOf(digits: string | bigint): number | bigint {
  const number = Number(digits);
  return Number.isSafeInteger(number) ? number : BigInt(digits);
}

/** An object as text: JSON, or what it says that it is in JSON, as a date does. */
export function textOf(value: unknown, { name }: Column): string {
  if (value instanceof Date && Number.isNaN(value.getTime())) throw new RecordError(`${name} is an invalid date`);
  if (value instanceof Date) return value.toISOString();
  const json = toJson(value);
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}

/** Text for a server's column, or the instant that it names. Throws if the server would change it without a word. */
export function checkedText(text: string, column: Column): string | Date {
  refuseHalfPairs(text, column.name);
  if (text === '' && column.kind !== 'text' && column.kind !== 'other')
    throw new RecordError(
      `${column.name} is empty text, but its column is of the type ${column.type}. Make it null, as a CSV column such as 'decimal?' does`,
    );
  if (column.scale !== undefined) refuseRounding(text, column.scale, column);
  if (column.kind === 'instant') return withOffset(text);
  return column.kind === 'timestamp' ? withoutOffset(text) : text;
}

export function checkedBytes(bytes: Uint8Array, { name, kind, type }: Column): Uint8Array {
  if (kind === 'other') return bytes;
  throw new RecordError(`${name} is bytes, but its column is of the type ${type}`);
}

/** For a JSON column. Text that is a JSON object or array is taken for that, and other text for a JSON string. */
export function jsonOf(value: unknown): string {
  if (typeof value !== 'string' || !/^\s*[[{]/.test(value)) return toJson(value);
  try {
    JSON.parse(value);
    return value;
  } catch {
    return toJson(value);
  }
}

function refuseRounding(text: string, scale: number, { name }: Column): void {
  const point = text.indexOf('.');
  if ((point === -1 ? 0 : text.length - point - 1) <= scale && !text.includes('-', 1)) return;
  const [, whole = '', fraction = '', exponent = 0] = DECIMAL.exec(text.trim()) ?? [];
  if (!/[1-9]/.test((whole + fraction).slice(Math.max(0, whole.length + Number(exponent) + scale)))) return;
  throw new RecordError(`${name} is ${show(text)}, which its column would round to ${scale} decimal places`);
}
