import { option } from 'millrace/kit';
import { isIsoDate } from './dates.ts';

const PARTS = /YYYY|YY|MM|DD/g;

/** A year of two digits is one of the hundred from this one on, as in POSIX. */
const FIRST_SHORT_YEAR = 1969;

/** One declared spelling of dates, such as `DD/MM/YY`. */
export class DateFormat {
  readonly text: string;
  readonly #pattern: RegExp;

  constructor(text: string) {
    this.text = text;
    // Where marks separate the parts, a day or month may lack its zero.
    const short = /[YMD]{5}|YYMM|YYDD|MM[DY]|DD[MY]/.test(text) ? '\\d\\d' : '\\d\\d?';
    const source = text
      .replaceAll(/[^\w ]/g, '\\$&')
      .replaceAll(PARTS, (part) => `(?<${part[0]}>${part[0] === 'Y' ? `\\d{${part.length}}` : short})`);
    this.#pattern = new RegExp(`^${source}$`);
  }

  /** As `YYYY-MM-DD`, or undefined if it is no such date. */
  read(cell: string): string | undefined {
    const { Y, M, D } = this.#pattern.exec(cell)?.groups ?? {};
    if (!Y) return undefined;
    const year = Y.length === 4 ? Y : FIRST_SHORT_YEAR + ((Number(Y) + 2000 - FIRST_SHORT_YEAR) % 100);
    const date = `${year}-${M!.padStart(2, '0')}-${D!.padStart(2, '0')}`;
    return isIsoDate(date) ? date : undefined;
  }

  /** Undefined if it would be read as another date. */
  write(date: string): string | undefined {
    const [year, MM, DD] = date.split('-') as [string, string, string];
    const parts: Record<string, string> = { YYYY: year, YY: year.slice(2), MM, DD };
    const cell = this.text.replaceAll(PARTS, (part) => parts[part]!);
    return this.read(cell) === date ? cell : undefined;
  }
}

export const dateFormatOption = option.define("YYYY or YY, MM and DD with any marks, such as 'DD/MM/YY'", (value) => {
  if (typeof value !== 'string' || /\w/.test(value.replaceAll(PARTS, ''))) return undefined;
  const letters = value.match(PARTS)?.map((part) => part[0]!);
  return letters?.toSorted().join('') === 'DMY' ? new DateFormat(value) : undefined;
});
