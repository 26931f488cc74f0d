import { RecordError, show } from 'millrace';
import type { Column } from './columns.ts';
import { ColumnSpelling, type Settled } from './column-spelling.ts';
import { isIsoDate } from './dates.ts';

const SPELLING_KINDS = {
  integer: 'whole',
  bigint: 'whole',
  number: 'fraction',
  decimal: 'fraction',
  date: 'date',
} as const;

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

/** Reads the cells of one column as its type. */
export class CellReader {
  /** For numbers and dates. */
  readonly spelling: ColumnSpelling | undefined;
  readonly #name: string;
  readonly #type: Column['type'];
  readonly #nullable: boolean;
  /** Dates repeat, so each spelling is read once. Its keys are copies, which don't keep the file's text in memory. */
  readonly #dates = new Map<string, unknown>();

  constructor(name: string, { type, nullable }: Column, settled: Settled | undefined) {
    this.#name = name;
    this.#type = type;
    this.#nullable = nullable;
    if (type !== 'text' && type !== 'boolean') this.spelling = new ColumnSpelling(name, SPELLING_KINDS[type], settled);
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
        return this.#isPlain(cell) ? cell : this.#readSpelled(cell);
      case 'number':
        return cell.length < 300 && this.#isPlain(cell) ? Number(cell) : this.#readSpelled(cell);
      case 'date':
        return this.#dates.get(cell) ?? this.#readDate(cell);
      case 'bigint':
      case 'boolean':
        return this.#readSpelled(cell);
    }
  }

  #isPlain(cell: string): boolean {
    return PLAIN_DECIMAL.test(cell) && (this.spelling!.settled?.convention === '.' || !cell.includes('.'));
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
    const { spelling } = this;
    if (!spelling) return BOOLEANS.get(text.toLowerCase());
    if (this.#type === 'date' || this.#type === 'decimal') return spelling.read(text);
    if (this.#type === 'number') {
      const scientific = /^[-+]?\d+(?:[.,]\d+)?e[-+]?\d+$/i.test(text);
      const number = Number(scientific ? text.replace(',', '.') : spelling.read(text));
      return Number.isFinite(number) ? number : undefined;
    }
    const digits = /^-?\d+$/.test(text) ? text : spelling.read(text);
    if (digits === undefined || digits.includes('.')) return undefined;
    if (this.#type === 'bigint') return BigInt(digits);
    // Adding 0 turns -0 into 0.
    if (Number.isSafeInteger(Number(digits))) return Number(digits) + 0;
    throw new RecordError(`${this.#name} is ${show(text)}, which is too large for 'integer'. Declare it as 'bigint'`);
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
