import { hash } from 'node:crypto';
import { PreciseDate } from './precise-date.ts';

/*
 * Values as printable ASCII that sorts as they do. No encoding is the start of another, so encodings can be joined
 * into tuples, and turning each character around turns the order around.
 */

const DECIMAL = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const NEEDS_ESCAPE = /[^"-|]/;
const ESCAPED = /[^"-|]/gu;

/** Exponents up to `short` take one character. Those past `long` are refused. */
const EXPONENT = { short: 30, long: 9999, zero: 0x4f };

const LONGEST_STORE_KEY = 200;

/** In the order of code points, which is that of UTF-8 bytes. */
export function encodeText(text: string): string {
  return `${NEEDS_ESCAPE.test(text) ? text.replace(ESCAPED, escape) : text} `;
}

function escape(character: string): string {
  const code = character.codePointAt(0)!;
  return code <= 0x21 ? `!${String.fromCharCode(code + 0x30)}` : `}${code.toString(36).padStart(4, '0')}`;
}

/** A float stands for the decimal that it prints as. It must not be NaN. */
export function encodeNumber(value: number | bigint): string {
  if (value === Infinity) return '~';
  if (value === -Infinity) return ' ';
  const text = String(value);
  return value > 0 && Number.isSafeInteger(value) ? encodeDigits(false, text, text.length)! : encodeDecimal(text)!;
}

/** Undefined if the text is no number. */
export function encodeDecimal(text: string): string | undefined {
  const [, sign, whole = '', fraction = '', exponent = 0] = DECIMAL.exec(text) ?? [];
  if (whole === '' && fraction === '') return undefined;
  return encodeDigits(sign === '-', whole + fraction, whole.length + Number(exponent));
}

export function encodeDate(date: Date): string {
  if (!(date instanceof PreciseDate)) return encodeDecimal(`${date.getTime()}e3`)!;
  return encodeNumber(BigInt(date.getTime()) * 1000n + BigInt(date.microseconds));
}

/** The number is 0.digits × 10^point. */
function encodeDigits(isNegative: boolean, digits: string, point: number): string | undefined {
  let start = 0;
  let end = digits.length;
  while (end > 0 && digits.charCodeAt(end - 1) === 0x30) end--;
  if (end === 0) return '0';
  while (digits.charCodeAt(start) === 0x30) start++;
  const exponent = point - start;
  if (Math.abs(exponent) > EXPONENT.long) return undefined;
  const scale =
    Math.abs(exponent) <= EXPONENT.short
      ? String.fromCharCode(EXPONENT.zero + exponent)
      : `${exponent < 0 ? '!' : '~'}${String(exponent + EXPONENT.long).padStart(5, '0')}`;
  const size = `${scale}${digits.slice(start, end)} `;
  return isNegative ? `-${reverseOrder(size)}` : `1${size}`;
}

/** The finite number that was encoded, as `units / 10^scale`. */
export function decodeNumber(encoded: string): { units: bigint; scale: number } {
  if (encoded === '0') return { units: 0n, scale: 0 };
  const isNegative = encoded[0] === '-';
  const size = isNegative ? reverseOrder(encoded.slice(1)) : encoded.slice(1);
  const isLong = size[0] === '!' || size[0] === '~';
  const exponent = isLong ? Number(size.slice(1, 6)) - EXPONENT.long : size.charCodeAt(0) - EXPONENT.zero;
  const digits = size.slice(isLong ? 6 : 1, -1);
  return { units: isNegative ? -BigInt(digits) : BigInt(digits), scale: digits.length - exponent };
}

export function reverseOrder(encoded: string): string {
  let reversed = '';
  for (let index = 0; index < encoded.length; index++)
    reversed += String.fromCharCode(0x9e - encoded.charCodeAt(index));
  return reversed;
}

/** An encoded key that is short enough for any store's index. Long ones stay distinct, but lose their order. */
export function storeKeyOf(encoded: string): string {
  return encoded.length <= LONGEST_STORE_KEY ? encoded : `#${hash('sha256', encoded, 'base64url')}`;
}
