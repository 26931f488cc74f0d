import assert from 'node:assert/strict';
import fc from 'fast-check';
import { csv } from 'millrace/channels';
import { readText } from '../read-text.ts';
import { between, digits, exactly, isDay, padded, type Target } from '../target.ts';

/** Reads the text as the second cell of a row, and quotes it only if it must. */
const cellOf =
  (column, options = {}) =>
  async (text: string) => {
    const cell = /["|\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
    const settings = { delimiter: '|', columns: { id: 'text', cell: column }, ...options };
    const records = await readText(csv, `id|cell\na|${cell}\n`, settings);
    assert.equal(records.length, 1);
    if (records[0] instanceof Error) throw records[0];
    return records[0].cell;
  };

const pieces = ['0', '1', '000', '.', ',', ' ', "'", '\u00a0', '-', '+', '(', ')', 'e', 'E+', '\u2212', 'x'];

function numerals(mark: string, places: number, largest: bigint) {
  const signs = fc.constantFrom(['', ''], ['+', ''], ['-', ''], ['', '-'], ['(', ')']);
  const separators = fc.constantFrom('', mark === '.' ? ',' : '.', ' ', "'");
  return fc
    .tuple(signs, fc.bigInt({ min: 1n, max: largest }), separators, digits(0, places))
    .map(([[before, after], whole, separator, fraction]) => {
      const text = whole.toLocaleString('en-US').replaceAll(',', separator) + (fraction && mark + fraction);
      const sign = before === '-' || after ? '-' : '';
      return [before + text + after, `${sign}${whole}${fraction && `.${fraction}`}`] as const;
    });
}

/** The numeral that is left without the text's separators. */
function bare(text: string, mark: string) {
  const [mantissa = '', exponent = '0'] = text.toLowerCase().split('e');
  const kept = mantissa.replaceAll(mark === '.' ? /[^\d.]/g : /[^\d,]/g, '').replace(',', '.');
  assert.doesNotMatch(mantissa, /[a-z]|\.[^.]*\d\.\d{1,2}$/);
  return `${/[-(\u2212]/.test(mantissa) ? '-' : ''}${kept}e${Number(exponent)}`;
}

function exact(type: string, mark: string, valid: Target['valid']): Target {
  return {
    parse: cellOf(type, { decimalMark: mark }),
    valid,
    pieces,
    check: (text, value) => assert.equal(exactly(String(value)), exactly(bare(text, mark))),
  };
}

export const decimalCell = exact('decimal', '.', numerals('.', 20, 10n ** 25n));
export const decimalCellWithComma = exact('decimal', ',', numerals(',', 20, 10n ** 25n));
export const bigintCell = exact(
  'bigint',
  '.',
  numerals('.', 0, 10n ** 25n).map(([text, plain]) => [text, BigInt(plain)]),
);
export const integerCell = exact(
  'integer',
  ',',
  numerals(',', 0, 2n ** 53n - 1n).map(([text, plain]) => [text, Number(plain)]),
);

export const numberCell: Target = {
  parse: cellOf('number', { decimalMark: '.' }),
  valid: fc.oneof(
    numerals('.', 20, 10n ** 25n).map(([text, plain]) => [text, Number(plain)] as const),
    fc.double({ noNaN: true, noDefaultInfinity: true, min: 0 }).map((number) => [`${number}`, number] as const),
  ),
  pieces,
  check: (text, number) => assert.equal(number + 0, Number(bare(text, '.')) + 0),
};

export const scaledCell: Target = {
  parse: cellOf({ type: 'decimal', scale: 2 }),
  valid: fc
    .tuple(between(1, 1e9), fc.constantFrom('', '-'))
    .map(([cents, sign]) => [padded(cents, 12) + sign, `${sign}${Math.floor(cents / 100)}.${padded(cents % 100)}`]),
  pieces,
  check: (text, value) => assert.equal(exactly(value), exactly(bare(`${text.trim()}e-2`, '.'))),
};

const WORDS = {
  true: true,
  t: true,
  yes: true,
  y: true,
  1: true,
  on: true,
  false: false,
  f: false,
  no: false,
  n: false,
  0: false,
  off: false,
};

export const booleanCell: Target = {
  parse: cellOf('boolean'),
  valid: fc
    .constantFrom(...Object.entries(WORDS))
    .chain(([word, value]) => fc.tuple(fc.mixedCase(fc.constant(word)), fc.constant(value))),
  pieces: [...Object.keys(WORDS), ' ', 'constructor'],
  check: (text, value) => assert.equal(value, WORDS[text.trim().toLowerCase()]),
};

const MONTHS = 'January February March April May June July August September October November December'.split(' ');

const days = (first: number, last: number, spell: (year: number, month: number, day: number) => string[]) =>
  fc
    .tuple(between(first, last), between(1, 12), between(1, 31))
    .chain(([year, month, day]) =>
      fc.tuple(
        fc.constantFrom(...spell(year, month, day)),
        fc.constant(isDay(year, month, day) ? `${year}-${padded(month)}-${padded(day)}` : undefined),
      ),
    );

function checkDay(text: string, date: string) {
  const [year, month, day] = date.split('-').map(Number) as [number, number, number];
  assert.ok(isDay(year, month, day) && text.includes(date.slice(2, 4)) && text.includes(`${day}`));
  assert.ok(text.includes(`${month}`) || text.toLowerCase().includes(MONTHS[month - 1]!.slice(0, 3).toLowerCase()));
}

export const dateCell: Target = {
  parse: cellOf('date', { dateOrder: 'dmy' }),
  valid: days(1000, 9999, (year, month, day) => [
    ...['-', '/', ''].map((mark) => [year, padded(month), padded(day)].join(mark)),
    ...['.', '/', '-'].map((mark) => [day, month, year].join(mark)),
    `${day} ${MONTHS[month - 1]!.slice(0, 3)} ${year}`,
    `${MONTHS[month - 1]} ${day}, ${year} 00:00`,
  ]),
  pieces: ['0', '1', '02', '13', '29', '31', '2026', '-', '/', '.', ' ', ',', 'Feb', 'Mon ', 'th', 'T00:00', ' 12:00'],
  check: checkDay,
};

export const dateCellWithFormat: Target = {
  ...dateCell,
  parse: cellOf({ type: 'date', format: 'MM.DD.YY' }),
  valid: days(1969, 2068, (year, month, day) => [`${month}.${padded(day)}.${padded(year % 100)}`]),
};
