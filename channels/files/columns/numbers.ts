export type DecimalMark = '.' | ',';

/** A sign in front or behind, or an accountant's brackets, around digits and their separators. */
const SIGNED =
  /^(?:([-+\u2212]?) ?([\d.,][\d.,'\u2019 \u00a0\u202f]*)|([\d.,][\d.,'\u2019 \u00a0\u202f]*)-|\(([\d.,][\d.,'\u2019 \u00a0\u202f]*)\))$/;

/** Groups of three under one separator, or India's groups of two before the last. */
const GROUPED = /^[1-9]\d{0,2}(\D)\d{3}(?:\1\d{3})*$|^[1-9]\d?(?:,\d\d)+,\d{3}$/;

const SCIENTIFIC = /^([-+]?)(\d+)(?:([.,])(\d+))?e([-+]?0*\d{1,3})$/i;

const PLAIN = /^-?(?:0|[1-9]\d*)(?:\.\d+)?$/;

/**
 * The plain decimal that the text stands for under this mark, such as `-1234.50`, or undefined if it is no number. A
 * spreadsheet saves a long number as 1.23E+15, which has lost digits. None are made up for it, unless it `isExact`.
 */
export function readDecimal(text: string, mark: DecimalMark, isExact = false): string | undefined {
  const scientific = SCIENTIFIC.exec(text);
  if (scientific) return scientific[3] === mark || !scientific[3] ? withoutExponent(scientific, isExact) : undefined;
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

function withoutExponent(
  [, sign, whole, , rest = '', exponent]: RegExpExecArray,
  isExact: boolean,
): string | undefined {
  const shift = Number(exponent);
  if (shift > rest.length && !isExact) return undefined;
  const digits = '0'.repeat(Math.max(0, -shift)) + whole + rest.padEnd(shift, '0');
  const point = Math.max(0, shift) + whole!.length;
  return readDecimal(`${sign}${digits.slice(0, point)}.${digits.slice(point)}`, '.');
}

/** A message's value as a plain decimal, or undefined if it is none. */
export function plainDecimal(value: unknown): string | undefined {
  if (typeof value === 'string') return PLAIN.test(value) ? value : undefined;
  if (typeof value !== 'number' && typeof value !== 'bigint') return undefined;
  const text = String(value);
  return PLAIN.test(text) ? text : readDecimal(text, '.', true);
}

/** Puts in the mark that a file leaves out: `0012345-` with the scale 2 is `-123.45`. */
export function withScale(text: string, scale: number): string | undefined {
  const [, before, units, after] = /^([-+]?)(\d+)([-+]?)$/.exec(text) ?? [];
  if (!units || (before && after)) return undefined;
  const digits = units.replace(/^0+/, '').padStart(scale + 1, '0');
  const point = digits.length - scale;
  return `${(before || after) === '-' ? '-' : ''}${digits.slice(0, point)}${scale > 0 ? '.' : ''}${digits.slice(point)}`;
}

/** Undefined if digits would be lost. */
export function withoutScale(plain: string, scale: number): string | undefined {
  const [whole, fraction = ''] = plain.split('.');
  if (/[1-9]/.test(fraction.slice(scale))) return undefined;
  return (whole + fraction.slice(0, scale).padEnd(scale, '0')).replace(/^(-?)0+(?=\d)/, '$1');
}
