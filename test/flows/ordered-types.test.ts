import { expect, test } from 'vitest';
import { folder } from '../support/folder.ts';
import { typeErrors } from '../support/types.ts';

const MODULE = `
import { read } from 'millrace';
import { csv } from 'millrace/channels';

const ledger = read(csv('ledger.csv', { columns: { id: 'integer', amount: 'decimal', booked: 'date' } }));
const bank = read(csv('bank.csv', { columns: { ref: 'integer', amount: 'decimal', valued: 'date' } }));
const on = { left: 'id', right: 'ref' } as const;

ledger.sort(['booked', { descending: { decimal: (row) => row.amount } }]).transform((row) => row.id.toFixed());
ledger.split((row) => [row]).sort('id').split((row) => [row.id]).aggregate();
ledger.merge(bank, 'amount').transform((row) => ('id' in row ? row.id : row.ref));
ledger.merge([ledger, ledger], (row) => row.id);
ledger.join(bank, { on: 'amount' }).transform(({ left, right }) => left.id + right.ref);
ledger.join(bank.split((row) => [row]), { on: { left: (row) => row.id, right: (row) => row.ref } });
ledger.join(bank, { on, type: 'left' }).transform(({ left, right }) => left.id + (right?.ref ?? 0));
ledger.join(bank, { on, type: 'full' }).transform((pair) => (pair.left ? pair.left.id : pair.right.ref));
ledger
  .match(bank, { on, within: [{ left: 'booked', right: (row) => row.valued, tolerance: '2d' }] })
  .transform((match) => (match.status === 'matched' ? match.left.id + match.right.ref : 0));
ledger.match(bank, { on, within: { amount: '0.01' } }).transform((match) => match.status === 'rightOnly' && match.right.ref);

// @ts-expect-error: no such field
ledger.sort(['id', { descending: 'amuont' }]);
// @ts-expect-error: an object is no key
ledger.sort((row) => row);
// @ts-expect-error: the split has ended at the sort
ledger.split((row) => [row]).sort('id').aggregate();
// @ts-expect-error: only one input has the field
ledger.merge(bank, 'id');
// @ts-expect-error: only one input has the field
ledger.join(bank, { on: 'id' });
// @ts-expect-error: the sides are swapped
ledger.join(bank, { on: { left: 'ref', right: 'id' } });
// @ts-expect-error: it may be null
ledger.join(bank, { on, type: 'left' }).transform(({ right }) => right.ref);
// @ts-expect-error: it may be null
ledger.match(bank, { on }).transform(({ left }) => left.id);
// @ts-expect-error: only one input has the field
ledger.match(bank, { on, within: { booked: '1d' } });
`;

test('keys and pairs are typed with no annotations, and wrong ones fail to compile', () => {
  const project = folder();
  project.write('flow.ts', MODULE);
  expect(typeErrors(project)).toBe('');
});
