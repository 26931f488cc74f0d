import { expect, test } from 'vitest';
import { folder } from '../support/folder.ts';
import { typeErrors } from '../support/types.ts';

const MODULE = `
import { lookup, read, results } from 'millrace';
import { csv, jsonl, sql } from 'millrace/channels';

interface Customer { id: number; name: string }
declare const checked: {
  '~standard': {
    version: 1;
    vendor: string;
    validate: (value: unknown) => { value: Checked };
    types?: { input: unknown; output: Checked };
  };
};
interface Checked { id: number; customer_id: number | null; placed: Date; memo: string | null }

const customers = sql('sqlite:a.db').table<Customer>('customers').lookup('id');
const rates = lookup(async (ids: number[]) => new Map(ids.map((id) => [id, { rate: 1 }])));
const orders = read(csv('in.csv', { columns: { id: 'text' } })).validate(checked, { threads: 2 });
const chain = orders
  .enrich('customer', customers, { by: 'customer_id' })
  .enrich('payer', customers, { by: (order) => order.id, required: true })
  .enrich('fx', rates, { by: 'id', required: true, fallback: ({ message }) => ({ rate: message.id }) })
  .enrich('score', async (order) => order.payer.name.length, { orderBy: 'id', concurrency: 4 })
  .enrich('memo', (order) => order.memo?.length ?? 0, { fallback: () => 'unknown' as const })
  .filter((order) => order.score > order.fx.rate, { fallback: ({ message }) => message.score > 0 })
  .throttle('5/s', { key: 'id' })
  .scatterGather(
    { credit: async (order) => order.score > 1, stock: (order, { attempt }) => [order.placed.getTime(), attempt] },
    { need: ['credit'], timeout: '1s', orderBy: (order) => order.id },
  )
  .split(({ original, answers }) => [{ ...original, ...answers }], { fallback: () => [] })
  .transform((part) => ({ name: part.customer?.name, credit: part.credit, stock: part.stock?.[0], memo: part.memo }))
  .aggregate();
type Part = { name: string | undefined; credit: boolean; stock: number | undefined; memo: number | 'unknown' };
chain.transform(({ parts }) => parts).write(results<Part[]>('parts'));
orders.scatterGather({ a: ({ id }) => id }).transform(({ answers }) => answers.a.toFixed()).write(jsonl('out.jsonl'));
orders.transform(({ id }) => id, { fallback: () => null }).write(results<number | null>('ids'));
read(sql('sqlite:a.db').table('t')).enrich('c', customers, { by: 'any' }).transform((row) => row.c?.name ?? row.other);

// @ts-expect-error: no such field, at the end of a long chain
chain.transform(({ parts }) => parts[0]!.nmae);
// @ts-expect-error: nor in the original
chain.transform(({ original }) => original.original.payer.email);
// @ts-expect-error: the customer may be missing
chain.transform(({ original }) => original.original.customer.name);
// @ts-expect-error: the new field has replaced the old
chain.transform(({ original }) => original.original.memo.length);
// @ts-expect-error: this answer is not needed, so it may be absent
chain.transform(({ original }) => original.answers.stock.length);
// @ts-expect-error: a needed answer is never missing
chain.transform(({ original }) => original.missing.credit);
// @ts-expect-error: any one answer may be absent
orders.scatterGather({ a: () => 1, b: () => 2 }, { need: 1 }).transform(({ answers }) => answers.a.toFixed());
// @ts-expect-error: no such call
orders.scatterGather({ a: () => 1 }, { need: ['b'] });
// @ts-expect-error: the schema's output has no such field
orders.transform((order) => order.amount);
// @ts-expect-error: no such field
orders.enrich('c', customers, { by: 'customer' });
// @ts-expect-error: the key is of another type
orders.enrich('c', rates, { by: (order) => order.memo });
// @ts-expect-error: a number has no fields
orders.transform(({ id }) => id).enrich('n', () => 1);
// @ts-expect-error: a key can't be null
orders.transform(() => 1, { orderBy: ({ memo }) => memo });
// @ts-expect-error: the fallback's value is in the type
orders.transform(({ id }) => id, { fallback: () => null }).write(results<number>('ids'));
// @ts-expect-error: the fallback gets the stage's input
orders.transform(({ id }) => id, { fallback: ({ message }) => message.amount });
// @ts-expect-error: other parts
orders.split(({ id }) => [id], { fallback: () => ['x'] });
`;

test('types flow through enrich, validate, scatterGather and fallbacks, and a wrong field fails to compile', () => {
  const project = folder();
  project.write('flow.ts', MODULE);
  expect(typeErrors(project)).toBe('');
});
