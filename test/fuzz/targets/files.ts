import assert from 'node:assert/strict';
import fc from 'fast-check';
import { csv, fixedWidth, json, jsonl, xml } from 'millrace/channels';
import { readText } from '../read-text.ts';
import { between, type Target } from '../target.ts';

const name = fc
  .string({ unit: fc.constantFrom(...Array.from('aZé😀 ,"<&\\')), maxLength: 6 })
  .map((text) => text.trim());
const rows = fc.array(fc.record({ name, id: between(0, 99_999) }, { noNullPrototype: true }), {
  minLength: 1,
  maxLength: 4,
});
const columns = { name: 'text', id: 'integer' };
const common = ['\n', '\r', '\r\n', ' ', 'a', '1', '\ufeff'];

/** No row is made up: each good one has its number from the text. */
function format(read, options, print: (all: { name: string; id: number }[]) => string, pieces: string[]): Target {
  return {
    parse: (text) => readText(read, text, options),
    valid: rows.map((all) => [print(all), all]),
    pieces: [...common, ...pieces],
    check(text, records) {
      const numerals = text.replaceAll(/\D/g, '');
      for (const record of records.slice(0, 10).filter((each) => !(each instanceof Error))) {
        assert.ok(typeof record.name === 'string' && Number.isSafeInteger(record.id));
        assert.ok(/\de/i.test(text) || numerals.includes(`${Math.abs(record.id)}`));
      }
    },
    // Each of its lines may be a bad record.
    longest: 200_000,
  };
}

const widths = { name: { type: 'text', width: 6 }, id: { type: 'integer', width: 5 } };
const inFields = (row) => row.name + ' '.repeat(6 - Array.from(row.name).length) + `${row.id}`.padStart(5);

const lines = format(fixedWidth, { columns: widths }, (all) => `${all.map(inFields).join('\n')}\n`, ['😀', '\t', '-']);

export const fixedWidthFile: Target = {
  ...lines,
  check(text, records) {
    const whole = text
      .replace(/^\ufeff/, '')
      .split(/\r\n|\r|\n/)
      .map((line) => Array.from(line.toWellFormed()));
    if (/[\r\0\ufeff]/.test(text)) return lines.check(text, records);
    const names = whole.filter(({ length }) => length === 11).map((line) => line.slice(0, 6).join('').trim());
    for (const record of records.slice(0, 10)) assert.ok(record instanceof Error || names.includes(record.name));
    assert.equal(records.length, whole.filter((line) => line.join('').trim() !== '').length);
  },
};

export const fixedWidthFileWithNoBreaks = format(
  fixedWidth,
  { columns: widths, newline: '', length: 11 },
  (all) => all.map(inFields).join(''),
  ['😀', '\t'],
);

export const csvFile = format(
  csv,
  { columns },
  (all) => ['name,id', ...all.map((row) => `"${row.name.replaceAll('"', '""')}",${row.id}`)].join('\r\n'),
  [',', ';', '"', '""', '\t', 'sep=', 'name', 'id'],
);

const JSON_PIECES = ['{', '}', '[', ']', ',', ':', '"', '\\', '.', '0', 'e', '"id":'];

export const jsonFile = format(json, { columns }, (all) => JSON.stringify(all, null, 1), JSON_PIECES);

export const jsonLinesFile = format(
  jsonl,
  { columns },
  (all) => all.map((row) => JSON.stringify(row)).join('\n'),
  JSON_PIECES,
);

const escaped = (text: string) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

export const xmlFile = format(
  xml,
  { element: 'row', columns },
  (all) => `<rows>${all.map((row) => `<row id="${row.id}"><name>${escaped(row.name)}</name></row>`).join('\n')}</rows>`,
  ['<', '>', '/', '<a>', '</a>', '<row>', '<a/>', '&', '&amp;', '"', '<!--', '<![CDATA[', ']]>', '<?', ':'],
);
