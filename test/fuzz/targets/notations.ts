import assert from 'node:assert/strict';
import fc from 'fast-check';
import { checksumIn } from '../../../channels/files/read/checksum.ts';
import { pathOption } from '../../../channels/files/xml/paths.ts';
import { NamedStatement } from '../../../channels/sql/named-statement.ts';
import { dialect } from '../../../channels/sql/sqlite/dialect.ts';
import { parseFields } from '../../../channels/webhook/body.ts';
import { windowOf } from '../../../src/jobs/schedule/window.ts';
import { between, padded, type Target } from '../target.ts';

/** What people write by hand in a flow is no longer than this. */
const HAND_WRITTEN = 5000;

const FRAGMENTS = {
  ':a': '?',
  "':a'''": "':a'''",
  '":a;"': '":a;"',
  '/* :a; */': '/* :a; */',
  '-- :a\n': '-- :a\n',
  'x::a': 'x::a',
};

export const sqlWithNames: Target = {
  parse: (text) => new NamedStatement(dialect, text).with({ a: 1 }).parts,
  valid: fc
    .array(fc.constantFrom(...Object.keys(FRAGMENTS)))
    .map((all) => [all.join(' '), `${all.map((each) => FRAGMENTS[each]).join(' ')}\n`.split('?')]),
  pieces: [':', ':a', "'", '"', '`', '[', ']', '/*', '*/', '--', ';', ' '],
  check: (text, parts) => assert.equal(parts.join(':a'), `${text.replace(/;\s*$/, '')}\n`),
  longest: HAND_WRITTEN,
};

const printed = ({ up, steps, attribute }): string =>
  [
    ...Array(up).fill('..'),
    ...steps.map(({ name, index, having }) =>
      having ? `${name}[${printed(having.path)}='${having.value}']` : index ? `${name}[${index}]` : name,
    ),
    ...(attribute ? [`@${attribute}`] : []),
  ].join('/');

const withoutMarks = (path: string) => path.replaceAll(/['" ./]/g, '');

export const xmlPath: Target = {
  parse: (text) => printed(pathOption(text, 'from')),
  valid: fc
    .tuple(
      fc.constantFrom('', '../', '../../'),
      fc.array(fc.constantFrom('Amt', 'é[2]', "Bal[Tp/@Cd='a/b']"), { minLength: 1 }),
      fc.constantFrom('', '/@Ccy'),
    )
    .map(([up, steps, attribute]) => up + steps.join('/') + attribute)
    .map((path) => [path, path]),
  pieces: ['/', '..', '.', '@', '[', ']', '=', "'", '"', ' ', 'a', '1', 'a[a='],
  check: (text, path) => assert.equal(withoutMarks(path), withoutMarks(text)),
  longest: HAND_WRITTEN,
};

const digest = fc.uint8Array({ minLength: 32, maxLength: 32 }).map((bytes) => Buffer.from(bytes).toString('hex'));

export const checksumFile: Target = {
  parse: async (buffer) => (await checksumIn({ buffer, fill: async () => {} } as never, 'in/a.csv', false)).digest,
  valid: fc
    .tuple(digest, digest)
    .chain(([own, other]) =>
      fc
        .constantFrom(`${own}  a.csv`, `${own.toUpperCase()} *./a.csv`, `SHA256 (a.csv) = ${own}`)
        .map((line) => [`${other}  aa.csv\r\n${line}\n`, own] as const),
    ),
  pieces: ['\n', ' ', '*', '(', ')', '=', ') = ', 'a', '0', '/', 'a.csv'],
  check: (text, found) => assert.ok(text.toLowerCase().includes(found)),
};

export const formFields: Target = {
  parse: (text) =>
    Object.entries(parseFields(text))
      .flatMap(([name, values]) => [values].flat().map((value) => `${name}=${value}`))
      .toSorted(),
  valid: fc
    .array(fc.tuple(fc.constantFrom('a', 'b c', '__proto__'), fc.string({ unit: 'grapheme' })))
    .map((pairs) => [
      pairs.map((pair) => pair.map(encodeURIComponent).join('=')).join('&'),
      pairs.map((pair) => pair.join('=')).toSorted(),
    ]),
  pieces: ['&', '=', '%', '%ff', '+', 'a'],
  check: (text, fields) => assert.equal(fields.length, text.split('&').filter(Boolean).length),
};

export const timeOfDay: Target = {
  parse: (closes) => windowOf({ opens: '00:00', closes }, 'window', () => true, 'UTC').at(0).until,
  valid: between(1, 1440).map((minutes) => [`${Math.floor(minutes / 60)}:${padded(minutes % 60)}`, minutes * 60_000]),
  pieces: [':', '0', '1', '24', '60', ' ', 'pm', '.'],
  check(text, time) {
    const [hours, minutes, seconds = 0] = text.split(':').map(Number) as [number, number, number?];
    assert.ok(minutes < 60 && seconds < 60 && time <= 86_400_000);
    assert.equal(time, ((hours * 60 + minutes) * 60 + seconds) * 1000);
  },
};
