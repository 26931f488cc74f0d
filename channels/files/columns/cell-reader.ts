import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { ColumnSpelling, NeedsEvidence, type Settled } from './column-spelling.ts';
import { type Column, isNumeric } from './columns.ts';
import { isIsoDate } from './dates.ts';
import { readDecimal, withScale } from './numbers.ts';

/** What all the cell readers of one file share. */
export interface Reading {
  /**
   * - `observe`: cells only count as evidence of their column's spelling.
   * - `forgive`: a bad cell's value is its error.
   * - `note`: the same, and the first is kept as `failure`. Later cells then settle nothing.
   */
  mode: 'read' | 'observe' | 'forgive' | 'note';
  failure: unknown;
  /** Whether the file itself suggests decimal commas. */
  suspectsComma: boolean;
  readonly trim: boolean;
  readonly nulls: ReadonlySet<string>;
}

const SPELLING_KINDS = {
  integer: 'whole',
  bigint: 'whole',
  number: 'fraction',
  decimal: 'fraction',
  date: 'date',
} as const;

export const EXPECTED = {
  text: 'text',
  integer: 'a whole number',
  bigint: 'a whole number',
  number: 'a number',
  decimal: 'a decimal number',
  date: 'a real date with a four-digit year, such as 2026-04-03',
  boolean: 'true or false',
};

const BOOLEANS = new Map([
  ...['true', 't', 'yes', 'y', '1', 'on'].map((word) => [word, true] as const),
  ...['false', 'f', 'no', 'n', '0', 'off'].map((word) => [word, false] as const),
]);

const SPAN_METHODS = { text: 'textAt', integer: 'integerAt', decimal: 'decimalAt', date: 'dateAt' } as const;

/** Over a century of days. */
const REMEMBERED_DATES = 40_000;

/** Up to 15 digits are always a safe integer. */
const SAFE_DIGITS = 15;

const EXPONENT = /e/i;

const SPACE = 32;
const MINUS = 45;
const POINT = 46;
const ZERO = 48;

/**
 * Reads the cells of one column as its type, in every format. The methods for a span of the file's text know only a
 * type's clean spelling, which is all that most files have, and which they read without cutting the cell out first.
 */
export class CellReader {
  readonly column: Column;
  /** For numbers and dates. */
  readonly spelling: ColumnSpelling | undefined;
  /** The fastest method that reads a span of this column. */
  readonly spanMethod: (typeof SPAN_METHODS)[keyof typeof SPAN_METHODS] | 'anyAt';
  readonly #reading: Reading;
  readonly #hasNulls: boolean;
  /** Dates repeat, so each spelling is read once. Its keys are copies, which don't keep the file's text in memory. */
  readonly #dates = new Map<string | number, string>();

  constructor(column: Column, reading: Reading, settled: Settled | undefined) {
    const { name, type, nullable, format, scale } = column;
    const isDeclared = format !== undefined || scale !== undefined;
    this.column = column;
    this.#reading = reading;
    this.#hasNulls = nullable && reading.nulls.size > 0;
    if (type !== 'text' && type !== 'boolean' && !isDeclared)
      this.spelling = new ColumnSpelling(name, SPELLING_KINDS[type], settled, reading.suspectsComma);
    const isOrdinary = !isDeclared && !this.#hasNulls && (reading.trim || type !== 'text');
    this.spanMethod = isOrdinary && type in SPAN_METHODS ? SPAN_METHODS[type as keyof typeof SPAN_METHODS] : 'anyAt';
  }

  /** A cell that the format has freed of its padding. */
  read(cell: string): unknown {
    if (this.column.type === 'text') return cell !== '' && !this.#hasNulls ? cell : this.#readText(cell);
    const method = this.spanMethod;
    if (method === 'integerAt') return this.integerAt(cell, 0, cell.length);
    if (method === 'decimalAt') return this.decimalAt(cell, 0, cell.length);
    return method === 'dateAt' ? this.dateAt(cell, 0, cell.length) : this.#readSpelled(cell);
  }

  /** Code that does what `read` does, with the choice of method already made. `self` and `cell` are code too. */
  readingCode(self: string, cell: string): string {
    const { type, nullable } = this.column;
    if (type === 'text' && !nullable) return cell;
    const isSpan = type !== 'text' && this.spanMethod !== 'anyAt';
    return isSpan ? `${self}.${this.spanMethod}(${cell}, 0, ${cell}.length)` : `${self}.read(${cell})`;
  }

  /** A number of JSON. Undefined if its value doesn't settle it, and `readLiteral` must have its spelling. */
  readFloat(float: number): number | undefined {
    const { type, scale } = this.column;
    const fits = type === 'number' ? Number.isFinite(float) : type === 'integer' && Number.isSafeInteger(float);
    // Adding 0 turns -0 into 0.
    return fits && scale === undefined && !this.#hasNulls ? float + 0 : undefined;
  }

  /** A number as JSON spells it, whatever the column's texts do. */
  readLiteral(literal: string): unknown {
    const { type, scale } = this.column;
    if (!isNumeric(this.column) || scale !== undefined) return this.read(literal);
    if (this.#hasNulls && this.#reading.nulls.has(literal)) return null;
    const natural = type === 'integer' && literal.length <= SAFE_DIGITS ? digitsAt(literal, 0, literal.length) : -1;
    if (natural >= 0) return natural;
    try {
      const plain = type === 'number' || !EXPONENT.test(literal) ? literal : readDecimal(literal, '.', true);
      return this.#typed(plain) ?? this.failed(this.#refusal(literal));
    } catch (error) {
      return this.failed(error);
    }
  }

  /** The record has no such field, or has null there. */
  readAbsent(): unknown {
    const { name, type, nullable } = this.column;
    return nullable
      ? null
      : this.failed(new RecordError(`${name} is null or missing. Declare it as '${type}?' if it may be`));
  }

  /** What follows from a bad cell. */
  failed(error: unknown): unknown {
    if (this.#reading.mode === 'read' || error instanceof NeedsEvidence) throw error;
    if (this.#reading.mode === 'note') this.#reading.failure ??= error;
    return error;
  }

  anyAt(text: string, start: number, end: number): unknown {
    const cell = text.slice(start, end);
    return this.read(this.#reading.trim ? cell.trim() : cell);
  }

  textAt(text: string, start: number, end: number): unknown {
    while (end > start && isPadding(text.charCodeAt(end - 1))) end--;
    if (start === end) return this.column.nullable ? null : '';
    while (isPadding(text.charCodeAt(start))) start++;
    return text.slice(start, end);
  }

  integerAt(text: string, start: number, end: number): unknown {
    while (start < end && text.charCodeAt(start) === SPACE) start++;
    const first = text.charCodeAt(start) === MINUS ? start + 1 : start;
    const value = first < end && end - first <= SAFE_DIGITS ? digitsAt(text, first, end) : -1;
    if (value < 0) return this.#readSpelled(text.slice(start, end));
    return first === start ? value : 0 - value;
  }

  decimalAt(text: string, start: number, end: number): unknown {
    while (start < end && text.charCodeAt(start) === SPACE) start++;
    let first = text.charCodeAt(start) === MINUS ? start + 1 : start;
    const isNegative = first > start;
    let point = end;
    let at = first;
    for (; at < end; at++) {
      const code = text.charCodeAt(at);
      if (code === POINT && point === end) point = at;
      else if (code < ZERO || code > ZERO + 9) break;
    }
    const isPlain =
      at === end && point > first && (point === end || (point < end - 1 && this.spelling!.settled?.convention === '.'));
    if (!isPlain) return this.#readSpelled(text.slice(start, end));
    while (first < point - 1 && text.charCodeAt(first) === ZERO) first++;
    return isNegative ? `-${text.slice(first, end)}` : text.slice(first, end);
  }

  dateAt(text: string, start: number, end: number): unknown {
    if (end - start === 10 && text.charCodeAt(start + 4) === MINUS && text.charCodeAt(start + 7) === MINUS) {
      const year = digitsAt(text, start, start + 4);
      const month = digitsAt(text, start + 5, start + 7);
      const day = digitsAt(text, start + 8, end);
      if ((year | month | day) >= 0) {
        const key = year * 10_000 + month * 100 + day;
        const known = this.#dates.get(key);
        if (known !== undefined) return known;
        const date = text.slice(start, end);
        if (isIsoDate(date)) return this.#remember(key, date);
      }
    }
    return this.#readSpelled(text.slice(start, end));
  }

  #remember(key: string | number, date: string): string {
    if (this.#dates.size === REMEMBERED_DATES) this.#dates.clear();
    this.#dates.set(key, date);
    return date;
  }

  #readText(cell: string): string | null {
    return this.column.nullable && (cell === '' || this.#reading.nulls.has(cell)) ? null : cell;
  }

  #readSpelled(cell: string): unknown {
    const { name, type, nullable } = this.column;
    const text = cell.trim();
    if (nullable && (text === '' || (this.#hasNulls && this.#reading.nulls.has(text)))) return null;
    if (this.#reading.mode === 'observe') return this.spelling?.observe(text);
    if (this.#reading.failure) return this.#reading.failure;
    if (text === '') return this.failed(new RecordError(`${name} is empty. Declare it as '${type}?' if it may be`));
    let value: unknown;
    try {
      value = this.#convert(text);
    } catch (error) {
      return this.failed(error);
    }
    return value ?? this.failed(this.#refusal(text));
  }

  #refusal(cell: string): RecordError {
    const { name, type, format, scale } = this.column;
    const declared = format ? `a date as ${format.text}` : `digits with no mark, as its scale of ${scale} needs`;
    const expected = format || scale !== undefined ? declared : EXPECTED[type];
    return new RecordError(`${name} is ${show(cell)}, which is not ${expected}${adviceOn(cell, this.column)}`);
  }

  #convert(text: string): unknown {
    const { type, format, scale } = this.column;
    if (type === 'boolean') return BOOLEANS.get(text.toLowerCase());
    if (scale !== undefined) return withScale(text, scale);
    if (type === 'date') {
      const known = this.#dates.get(text);
      if (known !== undefined) return known;
      const date = format ? format.read(text) : this.spelling!.read(text);
      return date && this.#remember(structuredClone(text), date);
    }
    const isScientific = type === 'number' && /^[-+]?\d+(?:[.,]\d+)?e[-+]?\d+$/i.test(text);
    return this.#typed(isScientific ? text.replace(',', '.') : this.spelling!.read(text));
  }

  /** A plain decimal as the column's kind of number. */
  #typed(plain: string | undefined): unknown {
    const { name, type } = this.column;
    if (plain === undefined || type === 'decimal') return plain;
    if (type === 'number') return Number.isFinite(Number(plain)) ? Number(plain) : undefined;
    const digits = plain.replace(/\.0+$/, '');
    if (digits.includes('.')) return undefined;
    if (type === 'bigint') return BigInt(digits);
    // Adding 0 turns -0 into 0.
    if (Number.isSafeInteger(Number(digits))) return Number(digits) + 0;
    throw new RecordError(`${name} is ${show(digits)}, which is too large for 'integer'. Declare it as 'bigint'`);
  }
}

function adviceOn(cell: string, { type, format }: Column): string {
  if (/^(?:#?n\/?a|null|none|nan|\\N|[-*?]+)$/i.test(cell))
    return `. If it stands for no value, declare the column as '${type}?' and list it in the option nulls`;
  if (type !== 'date' && /^-?\d(?:[.,]\d+)?E\+\d+$/i.test(cell))
    return '. A spreadsheet may have rounded it: format the column as text there, and enter it again';
  if (type !== 'date' || format) return '';
  if (/^\d{5}$/.test(cell)) return ". It may be a spreadsheet's number of the day: format the column as dates there";
  const hasShortYear = /^\d\d?([-/.])\d\d?\1\d\d$|^\d{6}$/.test(cell);
  return hasShortYear ? ". Declare its spelling with the column's format, such as 'DD/MM/YY'" : '';
}

export function isPadding(code: number): boolean {
  return code <= SPACE ? code === SPACE || (code >= 9 && code <= 13) : code === 0xa0;
}

/** Negative if there is anything but digits. */
function digitsAt(text: string, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (digit < 0 || digit > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}
