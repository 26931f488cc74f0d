import { expect, test } from 'vitest';
import { folder } from '../support/folder.ts';
import { typeErrors } from '../support/types.ts';

const MODULE = `
import { from, job, openSender, poll, read, results, sharedQueue } from 'millrace';
import { jsonl, sql } from 'millrace/channels';

type Event = { type: 'paid'; id: number; amount: string } | { type: 'refunded'; id: number; reason: string };
const queue = sharedQueue<Event>('events');
const events = poll(queue);
const db = sql('sqlite:a.db');

job({ name: 'a', build: () => events.route('type', {
  paid: (paid) => paid.transform(({ amount }) => amount).write(results<string>('amounts')),
  refunded: jsonl('refunds.jsonl'),
}) });
job({ name: 'b', build: () => events.route(async ({ id }) => (id > 9 ? 'big' : 'small'), {
  big: (big) => big.write(db.table('big', { mode: 'upsert', key: ['id'] })),
  otherwise: results('small'),
}) });
events.route(({ id }) => id > 9, { true: results('a'), false: results('b') });
events.route(({ id }) => id % 2, { 0: results('a'), 1: (odd) => odd.write(results('b')) });
events.route(({ id }) => String(id), { any: (flow) => flow.transform(({ id }) => id) }).write(results<number>('a'));
events
  .route('type', { paid: (paid) => paid.transform(({ id }) => id), refunded: (back) => back.transform(({ reason }) => reason) })
  .write(results<number | string>('a'));
events
  .split(({ id }) => [id])
  .route((n) => (n > 1 ? 'a' : 'b'), { a: (a) => a.transform((n) => n + 1), b: (b) => b.aggregate().write(results('b')) })
  .aggregate()
  .transform(({ original, parts }) => original.id + parts[0]!);
events
  .queue('q', { priority: ({ type }) => type === 'refunded' })
  .tap((copy) => copy.transform(({ id }) => id).write(results<number>('ids')))
  .multicast({ table: db.table('t', { mode: 'upsert', key: ['id'] }), next: sharedQueue<Event>('next') });
events
  .transform(({ id }) => id.toFixed())
  .onError((failed) => failed.transform(({ message, error }) => message.type + error.message).write(results('r')))
  .transform((text) => text.length);
events.split(() => [1]).onError((failed) => failed.transform(({ message }) => message.type).write(results('r')));
void openSender(queue).then((sender) => sender.send({ type: 'paid', id: 1, amount: '1' }));

// @ts-expect-error: only a paid event has an amount
events.route('type', { refunded: (back) => back.transform(({ amount }) => amount), otherwise: results('a') });
// @ts-expect-error: no such field
events.route('kind', { otherwise: results('a') });
// @ts-expect-error: refunds lead nowhere
events.route('type', { paid: results('a') });
// @ts-expect-error: no key leads there
events.route(({ type }) => type, { payed: results('a'), otherwise: results('b') });
// @ts-expect-error: a branch leads back into the flow, which has no sink
job({ name: 'c', build: () => events.route('type', { paid: (paid) => paid, refunded: results('a') }) });
// @ts-expect-error: one branch gives text
events.route('type', { paid: (a) => a.transform(() => 1), refunded: (b) => b.transform(String) }).write(results<number>('a'));
// @ts-expect-error: its split is still open
events.route('type', { paid: (a) => a.split(() => [1]), otherwise: results('a') });
// @ts-expect-error: the branch has no sink
events.multicast({ a: (a) => a });
// @ts-expect-error: other messages
events.tap(results<number>('a'));
// @ts-expect-error: the failed message is the stage's input
events.transform(String).onError((failed) => failed.transform(({ message }) => message.length).write(results('r')));
// @ts-expect-error: other messages
read(from([1])).write(queue);
// @ts-expect-error: other messages
void openSender(queue).then((sender) => sender.send({ type: 'paid' }));
// @ts-expect-error: no priority
events.queue('q', { priority: ({ type }) => type });
`;

test('branches and shared queues are typed with no annotations, and wrong ones fail to compile', () => {
  const project = folder();
  project.write('flow.ts', MODULE);
  expect(typeErrors(project)).toBe('');
});
