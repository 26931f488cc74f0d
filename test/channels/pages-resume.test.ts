import fc from 'fast-check';
import { read } from 'millrace';
import { expect, test } from 'vitest';
import { listSink, run, testStore } from '../support/flows.ts';
import { Answer, pagedApi, readAll, records } from '../support/paged-api.ts';

const items = (body) => body.data;

test('a resume on a short last page asks for no page behind it', async () => {
  let isDown = true;
  const { client, calls } = await pagedApi(({ page }) =>
    page === '3' && isDown ? new Answer(401) : { data: records(21).slice((page - 1) * 10, page * 10), total: 21 },
  );
  const [store, sink] = [await testStore(), listSink()];
  const paginate = { page: 'page', total: ({ body }) => body.total, concurrency: 1 };
  const sync = () =>
    run(() => read(client().pages('/orders', { items, paginate })).write(sink), { store }).then(() => sink);
  expect((await sync()).rows).toEqual(records(20));
  [isDown, calls.length] = [false, 0];
  expect([(await sync()).rows, calls]).toEqual([records(21), [{ page: '3' }]]);
});

test('a resume on an empty page steps over it by the size of the earlier pages', async () => {
  let isDown = true;
  const { client } = await pagedApi(({ offset }) => {
    if (offset >= 10 && isDown) return new Answer(401);
    return records(10, +offset + 1).filter(({ id }) => id <= 10 || (id > 30 && id <= 40));
  });
  const [store, sink] = [await testStore(), listSink()];
  const sync = () =>
    run(() => read(client().pages('/orders', { paginate: { offset: 'offset', concurrency: 1 } })).write(sink), {
      store,
    }).then(() => sink);
  expect((await sync()).rows).toEqual(records(10));
  isDown = false;
  expect((await sync()).rows).toEqual([...records(10), ...records(10, 31)]);
});

test('a list that starts with empty pages steps over them by the size that was asked for', async () => {
  const { client } = await pagedApi(({ offset }) => records(10, +offset + 1).filter(({ id }) => id > 20 && id <= 30));
  const { rows } = await readAll(client().pages('/orders', { query: { limit: 10 }, paginate: { offset: 'offset' } }));
  expect(rows).toEqual(records(10, 21));
});

test('an empty first page skips no record, however the provider caps the size that is asked for', async () => {
  let list = { cap: 0, hidden: 0, length: 0 };
  const visible = (from, count) => records(count, from + 1).filter(({ id }) => id > list.hidden && id <= list.length);
  const { client } = await pagedApi(({ offset }) => visible(+offset, list.cap));
  const sizes = fc.tuple(fc.integer({ min: 5, max: 100 }), fc.nat(99), fc.integer({ min: 1, max: 250 }));
  const property = fc.asyncProperty(sizes, async ([cap, more, shown]) => {
    const hidden = cap + (more % cap);
    list = { cap, hidden, length: hidden + shown };
    const { rows } = await readAll(
      client().pages('/orders', { query: { limit: 100 }, paginate: { offset: 'offset' } }),
    );
    expect(rows).toEqual(visible(0, list.length));
  });
  await fc.assert(property, { seed: 1, numRuns: 15 });
});
