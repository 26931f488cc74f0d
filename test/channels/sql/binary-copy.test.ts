import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { binaryRows } from '../../../channels/sql/postgres/binary-rows.ts';
import { range } from '../../support/flows.ts';
import { describeSqlServers, sinkContext } from '../../support/sql.ts';

const day = fc.date({ min: new Date('0001-01-01'), max: new Date('9999-12-31'), noInvalidDate: true });
const instant = fc.date({ min: new Date('1800-01-01'), max: new Date('2200-01-01'), noInvalidDate: true });
const words = fc.string({ unit: 'grapheme', maxLength: 60 }).filter((text) => !text.includes('\0'));

const VALUES = {
  text: words,
  smallint: fc.integer({ min: -32_768, max: 32_767 }),
  integer: fc.integer(),
  bigint: fc.maxSafeInteger(),
  'double precision': fc.double().filter((number) => !Object.is(number, -0)),
  numeric: fc.stringMatching(/^-?(0|[1-9]\d{0,25})(\.\d{1,14})?$/),
  boolean: fc.constantFrom('true', 'false'),
  date: day.map((date) => date.toISOString().slice(0, 10)),
  uuid: fc.uuid(),
  jsonb: fc.array(fc.integer()).map((list) => JSON.stringify(list)),
  'timestamp with time zone': instant.map((date) => date.toISOString()),
  'timestamp without time zone': instant.map((date) => date.toISOString().replace('Z', '123Z')),
};

const sample = (type) => fc.sample(fc.option(VALUES[type]), { seed: 7, numRuns: 500 });
const encode = (type, values) => binaryRows({ columns: [{ type }], values, count: values.length });

test.each(Object.keys(VALUES).filter((type) => !type.startsWith('timestamp')))('%s is recalled as it was', (type) => {
  expect(encode(type, sample(type)).recall()).toEqual(sample(type));
});

test.each([
  ['date', ['2023-02-29', '1900-02-29', '2024-04-31', '2024-13-01', '0000-01-01', '2024-1-011', 'infinity']],
  ['numeric', ['', '-', '.5', '5.', '007', '1e3', '1.2.3', ' 1', 'NaN', 1.5]],
  ['smallint', [32_768, 1.5, '1']],
  ['integer', [2 ** 31, 1.5, '1']],
  ['bigint', [2 ** 53, 1.5, '1']],
  ['timestamp with time zone', ['2024-02-30T00:00:00.000Z', '9999-01-01T00:00:00.000Z', '2024-01-01 00:00']],
])('other spellings of %s are left to the server', (type, values) => {
  expect(values.filter((value) => encode(type, [value]))).toEqual([]);
});

describeSqlServers(
  (open) => {
    test('each type is stored as the server would have read its text', async () => {
      const { table, query, load } = await open();
      for (const [at, type] of Object.keys(VALUES).entries()) {
        await query(`CREATE TABLE b${at} (value ${type}); CREATE TABLE t${at} (value ${type}, extra inet)`);
        const rows = sample(type).map((value) => ({ value }));
        expect(encode(type, sample(type))).toBeDefined();
        for (const [name, extra] of [[`b${at}`], [`t${at}`, null]]) {
          const writer = await table({}, name).openWriter(sinkContext(1));
          await writer.commit(
            rows.map(({ value }) => ({ value, extra })),
            1,
          );
          await writer.close(true);
        }
        expect(await query(`SELECT value::text FROM b${at}`)).toEqual(await query(`SELECT value::text FROM t${at}`));
      }
      await query('CREATE TABLE t (value numeric(4, 2))');
      const { error } = await load([{ value: '99.99' }, { value: '100.00' }], table());
      expect(error.message).toMatch(/value: numeric field overflow/);
    });

    test.each(['insert', 'upsert'])("an %s stores the same instants, whatever the server's zone", async (mode) => {
      const { url, table, query, load } = await open(
        "CREATE TABLE t (id INT PRIMARY KEY, at timestamptz, ats timestamptz[], plain timestamp[], local text DEFAULT current_setting('timezone'))",
      );
      await query(
        `ALTER DATABASE "${new URL(url).pathname.slice(1)}" SET timezone = 'Asia/Tokyo'; SET timezone = 'UTC'`,
      );
      const texts = ['2026-03-01', '2026-03-01 00:00', '2026-03-01T00:00:00.000', '2026-03-01T02:00+02:00'];
      const rows = texts.map((at, id) => ({ id, at, ats: [at], plain: [at] }));
      expect((await load(rows, table({ mode, key: ['id'] }))).error).toBeUndefined();
      expect(await query('SELECT DISTINCT at::text, ats[1]::text, plain[1]::text, local FROM t')).toEqual([
        ['2026-03-01 00:00:00+00', '2026-03-01 00:00:00+00', '2026-03-01 00:00:00', 'Asia/Tokyo'],
      ]);
    });

    test.each([
      ['bigint', 'double precision', 1234],
      ['integer', 'bigint', 1234],
      ['bigint', 'integer', 1234],
      ['text', 'integer', '1234'],
    ])('a column that changes from %s to %s between commits gets the same value', async (before, after, value) => {
      const { table, query } = await open(`CREATE TABLE t (value ${before})`);
      const writer = await table().openWriter(sinkContext(1));
      onTestFinished(() => writer.close(false));
      await writer.commit([{ value }], 1);
      await query(`ALTER TABLE t ALTER value TYPE ${after} USING value::${after}`);
      for (const sequence of [2, 3]) await writer.commit([{ value }], sequence);
      expect((await query('SELECT value::text FROM t')).flat()).toEqual(range(3).map(() => '1234'));
    });
  },
  ['postgres'],
);
