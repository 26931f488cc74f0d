import { expect, test } from 'vitest';
import { folder } from '../support/folder.ts';
import { typeErrors } from '../support/types.ts';

const MODULE = `
import { read, results } from 'millrace';
import { csv, jsonl, sql } from 'millrace/channels';

const payments = read(csv('in.csv', { columns: { id: 'integer', amount: 'decimal', memo: 'text?' } }));
const db = sql('sqlite:a.db');
payments
  .split((payment) => [[payment.id]])
  .split(async function* (ids) { yield* ids; })
  .transform(async (id) => id.toFixed())
  .aggregate()
  .aggregate()
  .transform(({ original, parts }) => original.amount.length + parts[0]!.original[0]! + parts[0]!.parts[0]!.length)
  .write(results<number>('n'));
payments.filter((payment) => payment.id > 0).write(db.table('t', { mode: 'upsert', key: ['id'] }));
payments.transform((payment) => payment.memo).filter((memo) => memo !== null).transform((memo) => memo.length).write(jsonl('out.jsonl'));
payments.split((payment) => csv(payment.amount, { columns: { n: 'integer' } })).transform((row) => row.n.toFixed());
// @ts-expect-error: the source has no such column
payments.split(async (payment) => csv(payment.amount, { columns: { n: 'integer' } })).transform((row) => row.m);
payments.waitUntil(async ({ id }) => id > 1).throttle('1/s', { key: ({ id }) => id }).transform(({ amount }) => amount.length);
payments.waitUntil(async ({ id, amount }) => id > 1 && { url: amount }).split((report) => csv(report.url));
// @ts-expect-error: the check's result has taken the message's place
payments.waitUntil(({ memo }) => (memo ? { memo } : undefined)).transform(({ id }) => id);
interface Customer { id: number }
read(db.table<Customer>('c')).write(db.table('copy', { create: true }));
read(db.table<Customer>('c')).write(csv('out.csv'));
read(db.table('c')).transform((row) => row.anything).write(results('r'));

// @ts-expect-error: no such field
payments.transform((payment) => payment.amuont);
// @ts-expect-error: it may be null
payments.transform((payment) => payment.memo.length);
// @ts-expect-error: nothing was split
payments.aggregate();
// @ts-expect-error: text has no parts
payments.split((payment) => payment.amount);
// @ts-expect-error: the rows lack a field of the table
payments.write(db.table<{ id: number; name: string }>('t'));
// @ts-expect-error: no such column
db.table<Customer>('c', { incremental: { by: 'di' } });
// @ts-expect-error: other messages
payments.write(results<string>('r'));
`;

test('types flow with no annotations in a strict project, and wrong flows fail to compile', () => {
  const project = folder();
  project.write('flow.ts', MODULE);
  expect(typeErrors(project)).toBe('');
});
