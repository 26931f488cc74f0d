import { expect, test } from 'vitest';
import { folder, root } from '../support/folder.ts';
import { typeErrors } from '../support/types.ts';

const MODULE = `
import { chunkOperator, from, read, results } from 'millrace';
import { csv } from 'millrace/channels';
import { interval, of, Subject } from '${root}node_modules/rxjs/dist/types/index.js';

const payments = read(csv('in.csv', { columns: { id: 'integer', account: 'text', on: 'date', cents: 'bigint' } }));

payments.aggregateBy('account').transform(({ key, parts }) => key.length + parts[0]!.id).write(results<number>('n'));
payments.aggregateBy(['account', (payment) => payment.id]).transform(({ key }) => key[0].length + key[1]);
payments.aggregateBy((payment) => payment.id, { size: (payment) => payment.id, until: (payment, { key, count }) => payment.id > key + count });
payments
  .aggregateBy('account', { reduce: (total, payment) => total + payment.cents, initial: 0n, until: (_, { value }) => value > 5n })
  .transform(({ value }) => value + 1n);
payments
  .aggregateBy('account', { initial: { n: 0 }, reduce: ({ n }) => ({ n: n + 1 }), window: { length: '1d', time: (payment) => payment.on, grace: 0 } })
  .transform(({ window, value }) => window.start.getTime() + value.n);
payments.aggregateBy('id', { window: '1m' }).transform(({ window, parts }) => window.end.getTime() + parts[0]!.id);
payments
  .split((payment) => [payment.id])
  .dedupe((id) => id)
  .resequence(() => null, { sequence: (id) => id })
  .pipe(chunkOperator('own', async (ids) => ids.map((id) => (id > 1 ? id.toFixed() : id > 0 ? undefined : new Error()))))
  .aggregate({ reduce: (total, text) => total + text.length, initial: 0 })
  .transform(({ original, value }) => original.id + value)
  .batch({ size: 10, key: (n) => n % 2 })
  .write(results<number[]>('n'));
read(from([{ a: 1 }])).transform(({ a }) => a.toFixed());
read(from(of('a'))).transform((text) => text.length);
read(from(() => interval(5))).transform((n) => n.toFixed());
read(from(new Subject<Date>(), { live: true })).transform((date) => date.getTime());
read(from(async function* () { yield 1; })).transform((n) => n.toFixed());
read(from(async (after?: number) => [{ id: (after ?? 0) + 1 }], { cursor: ({ id }) => id })).transform(({ id }) => id.toFixed());

// @ts-expect-error: no such field
payments.aggregateBy('acount');
// @ts-expect-error: no such field
payments.dedupe('di');
// @ts-expect-error: a reduced group has no parts
payments.aggregateBy('id', { reduce: (n) => n + 1, initial: 0 }).transform(({ parts }) => parts);
// @ts-expect-error: a group has no window unless it asks for one
payments.aggregateBy('id').transform(({ window }) => window);
// @ts-expect-error: reduce needs its first value
payments.aggregateBy('id', { reduce: (n: number) => n + 1 });
// @ts-expect-error: text is no sequence number
payments.resequence('account', { sequence: (payment) => payment.on });
// @ts-expect-error: a batch has ended the split
payments.split((payment) => [payment.id]).batch({ size: 2 }).aggregate();
// @ts-expect-error: the Observable gives text
read(from(of('a'))).transform((text) => text.toFixed());
// @ts-expect-error: text is not split into characters
from('text');
`;

test('keyed patterns, own operators and from() are typed with no annotations', () => {
  const project = folder();
  project.write('flow.ts', MODULE);
  expect(typeErrors(project)).toBe('');
});
