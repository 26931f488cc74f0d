import { RecordError, show } from 'millrace';
import type { Column } from './columns.ts';
import { type DateOrder, isIsoDate, readDate } from './dates.ts';
import { type DecimalMark, readDecimal } from './numbers.ts';

/** What settles how a column's numbers or dates are spelled. */
export type Convention = DecimalMark | DateOrder;

/** Thrown for a cell that two conventions read differently, until the reader has looked ahead in the column. */
export class NeedsEvidence extends Error {}

interface Spelling {
  conventions: readonly [Convention, Convention];
  read(text: string, convention: Convention): string | undefined;
  option: string;
}

const NUMBERS: Spelling = { conventions: ['.', ','], read: readDecimal, option: 'decimalMark' };
const DATES: Spelling = { conventions: ['dmy', 'mdy'], read: readDate, option: 'dateOrder' };

const EXPECTED = {
  integer: 'a whole number',
  bigint: 'a whole number',
  number: 'a number',
  decimal: 'a decimal number',
  date: 'a date with a four-digit year, such as 2026-04-03',
  boolean: 'true or false',
};

const BOOLEANS = new Map([
  ...['true', 't', 'yes', 'y', '1', 'on'].map((word) => [word, true] as const),
  ...['false', 'f', 'no', 'n', '0', 'off'].map((word) => [word, false] as const),
]);

/** Over a century of days. */
const REMEMBERED_DATES = 40_000;

const PLAIN_DECIMAL = /^-?(?:0|[1-9]\d*)(?:\.\d+)?$/;

/** Reads the cells of one column, and learns from them how the column is spelled. */
export class CellReader {
  /** Set by an option, or by the first cell that only one convention can read. */
  convention: Convention | undefined;
  hasLookedAhead = false;
  readonly #name: string;
  readonly #type: Column['type'];
  readonly #nullable: boolean;
  /** Dates repeat, so each spelling is read once. Its keys are copies, which don't keep the file's text in memory. */
  readonly #dates = new Map<string, unknown>();

  constructor(name: string, { type, nullable }: Column, convention: Convention | undefined) {
    this.#name = name;
    this.#type = type;
    this.#nullable = nullable;
    this.convention = convention;
  }

  /** Each type first tries its clean spelling, which is all that most files have. */
  read(cell: string): unknown {
    if (cell === '') return this.#readEmpty();
    switch (this.#type) {
      case 'text':
        return cell;
      case 'integer':
        return plainInteger(cell) ?? this.#readSpelled(cell);
      case 'decimal':
        return this.convention === '.' && PLAIN_DECIMAL.test(cell) ? cell : this.#readSpelled(cell);
      case 'number':
        return this.convention === '.' && cell.length < 300 && PLAIN_DECIMAL.test(cell)
          ? Number(cell)
          : this.#readSpelled(cell);
      case 'date':
        return this.#dates.get(cell) ?? this.#readDate(cell);
      case 'bigint':
      case 'boolean':
        return this.#readSpelled(cell);
    }
  }

  learnFrom(cell: string): void {
    if (this.convention || this.#type === 'text' || this.#type === 'boolean') return;
    const spelling = this.#type === 'date' ? DATES : NUMBERS;
    const fitting = spelling.conventions.filter((convention) => spelling.read(cell.trim(), convention) !== undefined);
    // A cell that is bad under both conventions is no evidence, and 1,5 is bad in a column of whole numbers.
    const isWhole = this.#type === 'integer' || this.#type === 'bigint';
    if (fitting.length === 1 && !(isWhole && /\.0*[1-9]/.test(spelling.read(cell.trim(), fitting[0]!)!)))
      [this.convention] = fitting;
  }

  #readDate(cell: string): unknown {
    const date = isIsoDate(cell) ? cell : this.#readSpelled(cell);
    if (this.#dates.size === REMEMBERED_DATES) this.#dates.clear();
    this.#dates.set(structuredClone(cell), date);
    return date;
  }

  #readEmpty(): string | null {
    if (this.#nullable) return null;
    if (this.#type === 'text') return '';
    throw new RecordError(`${this.#name} is empty. Declare it as '${this.#type}?' if it may be`);
  }

  #readSpelled(cell: string): unknown {
    const text = cell.trim();
    if (text === '') return this.#readEmpty();
    const value = this.#convert(text);
    if (value !== undefined) return value;
    throw new RecordError(
      `${this.#name} is ${show(cell)}, which is not ${EXPECTED[this.#type as keyof typeof EXPECTED]}`,
    );
  }

  #convert(text: string): unknown {
    if (this.#type === 'boolean') return BOOLEANS.get(text.toLowerCase());
    if (this.#type === 'date') return this.#settle(text, DATES);
    if (this.#type === 'decimal') return this.#settle(text, NUMBERS);
    if (this.#type === 'number') {
      const scientific = /^[-+]?\d+(?:[.,]\d+)?e[-+]?\d+$/i.test(text);
      const number = Number(scientific ? text.replace(',', '.') : this.#settle(text, NUMBERS));
      return Number.isFinite(number) ? number : undefined;
    }
    const digits = /^-?\d+$/.test(text) ? text : /^(-?\d+)(?:\.0+)?$/.exec(this.#settle(text, NUMBERS) ?? '')?.[1];
    if (digits === undefined) return undefined;
    if (this.#type === 'bigint') return BigInt(digits);
    if (Number.isSafeInteger(Number(digits))) return Number(digits) + 0;
    throw new RecordError(`${this.#name} is ${show(text)}, which is too large for 'integer'. Declare it as 'bigint'`);
  }

  /** The cell's plain spelling under the column's convention. */
  #settle(text: string, spelling: Spelling): string | undefined {
    const { conventions, option } = spelling;
    const [first, second] = conventions.map((convention) => spelling.read(text, convention));
    if (first === second) return first;
    this.learnFrom(text);
    if (this.convention) {
      const value = this.convention === conventions[0] ? first : second;
      if (value !== undefined) return value;
      throw new RecordError(
        `${this.#name} is ${show(text)}, which doesn't fit the ${option} '${this.convention}' that the column has`,
      );
    }
    if (first === undefined || second === undefined) return first ?? second;
    if (!this.hasLookedAhead) throw new NeedsEvidence();
    // With no sign of a decimal comma anywhere, 1.234 is what it looks like.
    if (first === text && (this.#type === 'decimal' || this.#type === 'number')) {
      this.convention = '.';
      return first;
    }
    throw new RecordError(
      `${this.#name} is ${show(text)}, which may mean ${first} or ${second}. Settle it with ${option}: '${conventions[0]}' or '${conventions[1]}'`,
    );
  }
}

/** Up to 15 digits are always a safe integer. */
function plainInteger(cell: string): number | undefined {
  if (cell.length > 15) return undefined;
  let value = 0;
  for (let index = 0; index < cell.length; index++) {
    const digit = cell.charCodeAt(index) - 48;
    if (digit < 0 || digit > 9) return undefined;
    value = value * 10 + digit;
  }
  return value;
}
