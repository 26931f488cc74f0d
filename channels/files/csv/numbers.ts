export type DecimalMark = '.' | ',';

/** A sign in front or behind, or an accountant's brackets, around digits and their separators. */
const SIGNED =
  /^(?:([-+\u2212]?) ?([\d.,][\d.,'\u2019 \u00a0\u202f]*)|([\d.,][\d.,'\u2019 \u00a0\u202f]*)-|\(([\d.,][\d.,'\u2019 \u00a0\u202f]*)\))$/;

/** Groups of three under one separator, or India's groups of two before the last. */
const GROUPED = /^[1-9]\d{0,2}(\D)\d{3}(?:\1\d{3})*$|^[1-9]\d?(?:,\d\d)+,\d{3}$/;

/** The plain decimal that the text stands for under this mark, such as `-1234.50`, or undefined if it is no number. */
export function readDecimal(text: string, mark: DecimalMark): string | undefined {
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
