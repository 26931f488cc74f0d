import fc from 'fast-check';

/** A parser, and what is known of it without asking it. */
export interface Target {
  /** It turns text down with undefined, or with one of Millrace's own errors. */
  parse(text: string): unknown;
  /** Texts that were printed from a value, each with that value. */
  valid: fc.Arbitrary<readonly [text: string, value: unknown]>;
  /** What damaged texts are made of. */
  pieces: readonly string[];
  /** Throws if a value is wrong for a text, which may be a damaged one. */
  check(text: string, value: any): unknown; // oxlint-disable-line typescript/no-explicit-any
  /** The name of another error that its callers turn into their own. */
  alsoThrows?: string;
  /** How long a text can be when it gets here. By default it is so long that a quadratic parser doesn't end. */
  longest?: number;
}

export const between = (min: number, max: number) => fc.integer({ min, max });
export const digits = (minLength: number, maxLength: number) =>
  fc.string({ unit: fc.constantFrom(...Array.from('00123456789')), minLength, maxLength });
export const padded = (number: number, width = 2) => String(number).padStart(width, '0');

/** By the calendar's rules, with no help from `Date`. */
export function isDay(year: number, month: number, day: number) {
  const isLeap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  return day >= 1 && day <= ([31, isLeap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1] ?? 0);
}

/** A decimal or scientific numeral in one spelling for each value. */
export function exactly(numeral: string) {
  const [mantissa = '', exponent = '0'] = numeral.toLowerCase().split('e');
  const [whole = '', fraction = ''] = mantissa.replace(/^[-+]/, '').split('.');
  const all = (whole + fraction).replace(/^0+/, '');
  const significant = all.slice(0, Array.from(all).findLastIndex((digit) => digit !== '0') + 1);
  const point = Number(exponent) + all.length - fraction.length;
  return significant ? `${mantissa.startsWith('-') ? '-' : ''}0.${significant}e${point}` : '0';
}
