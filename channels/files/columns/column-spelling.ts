import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { type DateOrder, readDate } from './dates.ts';
import { type DecimalMark, readDecimal } from './numbers.ts';

export type Convention = DecimalMark | DateOrder;

/** How a column spells its numbers or dates. */
export interface Settled {
  convention: Convention;
  /** Whether it may decide cells that the other convention would read differently. */
  isSure: boolean;
}

/** Thrown for a cell that two conventions read differently, until the reader has looked ahead in the column. */
export class NeedsEvidence extends Error {}

interface Spelling {
  conventions: readonly [Convention, Convention];
  read(text: string, convention: Convention): string | undefined;
  option: string;
}

const DIGITS = /^-?[1-9]\d*$/;

const DOTTED = /\d\. ?\d\d?\. ?\d{4}/;

function readWhole(text: string, mark: DecimalMark): string | undefined {
  return readDecimal(text, mark)?.replace(/\.0+$/, '');
}

const SPELLINGS = {
  fraction: { conventions: ['.', ','], read: readDecimal, option: 'decimalMark' },
  whole: { conventions: ['.', ','], read: readWhole, option: 'decimalMark' },
  date: { conventions: ['dmy', 'mdy'], read: readDate, option: 'dateOrder' },
} as const;

/** Finds out from a column's cells whether `1,234` has a decimal comma, or `03/04/2026` its day first. */
export class ColumnSpelling {
  /** Set by an option, or by the first cell that only one convention can read. */
  settled: Settled | undefined;
  readonly #name: string;
  readonly #kind: keyof typeof SPELLINGS;
  readonly #spelling: Spelling;
  /** Whether the file itself suggests decimal commas. */
  readonly #suspectsComma: boolean;
  #hasAsked = false;
  #hasLookedAhead = false;
  /** Cells that only the column's convention can read, and cells that depend on it. */
  #evidence = 0;
  #doubts = 0;

  constructor(name: string, kind: keyof typeof SPELLINGS, settled: Settled | undefined, suspectsComma: boolean) {
    this.#suspectsComma = suspectsComma;
    this.#name = name;
    this.#kind = kind;
    this.#spelling = SPELLINGS[kind];
    this.settled = settled;
  }

  /** The cell in its plain spelling, or undefined if neither convention can read it. */
  read(text: string): string | undefined {
    const { conventions, option } = this.#spelling;
    if (this.#kind !== 'date' && DIGITS.test(text)) return text;
    // Once the column is sure, the other convention only matters for the error.
    const sure = this.settled?.isSure && this.#kind !== 'date' && this.#spelling.read(text, this.settled.convention);
    if (sure) return sure;
    const readings = this.#readingsOf(text);
    const [first, second] = readings;
    if (first === second) return first;
    const isAmbiguous = first !== undefined && second !== undefined;
    if (!isAmbiguous) this.#learn(text, readings);
    else if (!this.settled?.isSure) this.#settleAmbiguous(text, first, second);
    if (!this.settled) return first ?? second;

    const { convention } = this.settled;
    const value = readings[conventions.indexOf(convention)];
    if (value !== undefined) return value;
    throw new RecordError(
      `${this.#name} is ${show(text)}, which doesn't fit the ${option} '${convention}' that the column has`,
    );
  }

  /** Learns from a cell that lies ahead. */
  observe(text: string): void {
    if (!this.settled?.isSure && !this.#hasLookedAhead) this.#learn(text, this.#readingsOf(text));
  }

  /** A column that has had no doubt yet may look ahead when it meets its first. */
  endLookAhead(): void {
    this.#hasLookedAhead = this.#hasAsked || this.#doubts > 0;
  }

  #readingsOf(text: string): (string | undefined)[] {
    return this.#spelling.conventions.map((convention) => this.#spelling.read(text, convention));
  }

  #learn(text: string, [first, second]: (string | undefined)[]): void {
    if (first === second) return;
    if (first !== undefined && second !== undefined) {
      this.#doubts++;
      return;
    }
    // 1,5 is simply bad in a column of whole numbers, and no evidence.
    if (this.#kind === 'whole' && (first ?? second)!.includes('.')) return;
    const convention = this.#spelling.conventions[first === undefined ? 1 : 0];
    // One mistyped 3,5 must not turn every 1.250 into 1250, so a decimal comma has to outnumber such cells.
    // So has a date with dots that has its month first.
    const isUnusual = convention === ',' || (convention === 'mdy' && DOTTED.test(text));
    this.settled ??= { convention, isSure: !isUnusual };
    if (this.settled.convention === convention) this.#evidence++;
  }

  #settleAmbiguous(text: string, first: string, second: string): void {
    if (!this.#hasLookedAhead) {
      this.#hasAsked = true;
      throw new NeedsEvidence();
    }
    if (this.settled && this.#evidence > this.#doubts) {
      this.settled = { ...this.settled, isSure: true };
      return;
    }
    const isSettled = this.#kind === 'date' ? this.#presumeDayFirst(text) : this.#presumeMark(first === text);
    if (isSettled) return;
    const { option, conventions } = this.#spelling;
    throw new RecordError(
      `${this.#name} is ${show(text)}, which may mean ${first} or ${second}. Settle it with ${option}: '${conventions[0]}' or '${conventions[1]}'`,
    );
  }

  /** With no sign to the contrary, dots mean the day first. That says nothing of a date with slashes. */
  #presumeDayFirst(text: string): boolean {
    if (!DOTTED.test(text) || this.settled?.convention === 'mdy') return false;
    this.settled = { convention: 'dmy', isSure: false };
    return true;
  }

  /** A mark that is not sure decides any cell but a plain one. With no sign of a decimal comma, 1.234 is what it looks like. */
  #presumeMark(isPlain: boolean): boolean {
    if (this.settled) return !isPlain;
    if (!isPlain || this.#kind !== 'fraction' || this.#suspectsComma) return false;
    this.settled = { convention: '.', isSure: true };
    return true;
  }
}
