export type DecimalMark = '.' | ',';

/** A sign in front or behind, or an accountant's brackets, around digits and their separators. */
const SIGNED =
  /^(?:([-+\u2212]?) ?([\d.,][\d.,'\u2019 \u00a0\u202f]*)|([\d.,][\d.,'\u2019 \u00a0\u202f]*)-|\(([\d.,][\d.,'\u2019 \u00a0\u202f]*)\))$/;

/** Groups of three under one separator, or India's groups of two before the last. */
const GROUPED = /^[1-9]\d{0,2}(\D)\d{3}(?:\1\d{3})*$|^[1-9]\d?(?:,\d\d)+,\d{3}$/;

const SCIENTIFIC = /^([-+]?)(\d)(?:([.,])(\d+))?e([-+]?\d{1,3})$/i;

/** The plain decimal that the text stands for under this mark, such as `-1234.50`, or undefined if it is no number. */
export function readDecimal(text: string, mark: DecimalMark): string | undefined {
  const scientific = SCIENTIFIC.exec(text);
  if (scientific) return scientific[3] === mark || !scientific[3] ? withoutExponent(scientific) : undefined;
  const match = SIGNED.exec(text);
  if (!match) return undefined;
  const [, sign, leading, trailing, bracketed] = match;
  const [whole = '', fraction = '', extra] = (leading ?? trailing ?? bracketed)!.split(mark);
  const isValid =
    extra === undefined &&
    whole + fraction !== '' &&
    /^\d*$/.test(fraction) &&
    (/^\d*$/.test(whole) || GROUPED.test(whole));
  if (!isValid) return undefined;
  const digits = whole.replaceAll(/\D/g, '').replace(/^0+/, '') || '0';
  return `${sign === '' || sign === '+' ? '' : '-'}${digits}${fraction && `.${fraction}`}`;
}

/** A spreadsheet saves a long number as 1.23E+15, which has lost digits. None are made up for it. */
function withoutExponent([, sign, first, , rest = '', exponent]: RegExpExecArray): string | undefined {
  const shift = Number(exponent);
  if (shift > rest.length) return undefined;
  const digits = '0'.repeat(Math.max(0, -shift)) + first + rest;
  const point = Math.max(0, shift) + 1;
  return readDecimal(`${sign}${digits.slice(0, point)}.${digits.slice(point)}`, '.');
}
