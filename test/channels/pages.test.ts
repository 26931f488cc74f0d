import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { poll, read } from 'millrace';
import { describe, expect, test } from 'vitest';
import { nextLinkOf } from '../../channels/http/pages/link-header.ts';
import { capturedLog, gate, listSink, range, run, testStore } from '../support/flows.ts';
import { Answer, pagedApi, readAll, records, storedUnder } from '../support/paged-api.ts';

const items = (body) => body.data;
const byCursor = { items, paginate: { cursor: ({ body }) => body.next, param: 'cursor' } };
const failure = (text) => ({ status: 'failed', error: { message: expect.stringContaining(text) } });

/** Serves the given pages by cursor. */
const cursorApi = (pages) =>
  pagedApi(({ cursor = 0 }) => ({ data: pages[cursor], next: +cursor + 1 < pages.length ? +cursor + 1 : null }));

test('a bad record is named by its id, also if no function takes a context', async () => {
  const { client } = await cursorApi([[{ id: 'first' }, { id: 'second' }]]);
  const check = ({ id }) => (id === 'second' ? Promise.reject(new Error('no')) : id);
  const summary = await run(() => read(client().pages('/orders', byCursor)).transform(check).write(listSink()));
  expect(summary).toMatchObject(failure('record second#2'));
});

describe('links and cursors', () => {
  test('short and empty pages in the middle do not end a list, and null for the last list is a clean end', async () => {
    const { client, calls } = await cursorApi([records(3), [], records(1, 4), [], [], [], records(3, 5), null]);
    const { rows, summary } = await readAll(client().pages('/orders', byCursor));
    expect([summary.status, rows, calls.length]).toEqual(['completed', records(7), 8]);
  });

  test.each([
    ['</a?ids=1,2>; rel="next"', '/a?ids=1,2'],
    ['</p>; rel=prev; title="x, <y>; rel=next", </n>; REL="last NEXT"', '/n'],
    [['</p>; rel="prev"', '</n>;rel=next'], '/n'],
    ['</p>; rel="next-archive"', undefined],
    ['</comments?page=2>; rel=next; anchor="/comments", </n>; rel=next', '/n'],
    ['</n>; anchor="?page=1"; rel=next', '/n'],
  ])('the Link header %s leads to %s', (header, next) =>
    expect(nextLinkOf(header, new URL('https://shop.example/orders?page=1'))).toBe(next),
  );

  test('a next link is stored without the key that it echoes, and is sent with it', async () => {
    const { url, client, calls } = await pagedApi(({ page_token: page = 1, api_key }) => {
      const link = `<?page_token=${+page + 1}&api_key=${api_key}>; rel="next"`;
      return page < 3 ? new Answer(200, records(1, +page), { link }) : new Answer(400);
    });
    const store = await testStore();
    const source = client({ baseUrl: `${url}?api_key=hunter22` }).pages('/orders', { paginate: 'link' });
    const { rows, summary } = await readAll(source, { store });
    expect([rows, summary]).toMatchObject([records(2), failure('400')]);
    expect(calls.at(-1)).toEqual({ page_token: '3', api_key: 'hunter22' });
    const stored = String(await storedUnder(store, ''));
    expect([stored.includes('page_token=3'), stored.includes('hunter22')]).toEqual([true, false]);
  });

  test('a next URL on another origin gets no credentials', async () => {
    const seen: unknown[] = [];
    const other = await pagedApi((_, { request: { headers } }) => {
      seen.push([headers.authorization, headers['x-own']]);
      return { data: records(1, 2) };
    });
    const { client } = await pagedApi(() => ({ data: records(1), next: `${other.url}/more` }));
    const options = { items, headers: { 'x-own': 'mine' }, paginate: { next: ({ body }) => body.next } };
    const { rows } = await readAll(client({ auth: { bearer: 'sesame-1' } }).pages('/orders', options));
    expect([rows, seen]).toEqual([records(2), [[undefined, undefined]]]);
  });

  test('a GraphQL cursor goes in the body, and a page with errors is not used', async () => {
    let errors: unknown = [{ message: 'the field is broken' }];
    const { client } = await pagedApi((_, { body: { variables } }) => {
      const at = Number(variables.after ?? 0);
      const list = { nodes: records(variables.first, at + 1), endCursor: String(at + 2), hasNextPage: at < 4 };
      return at === 2 && errors ? { data: { ...list, nodes: [null] }, errors } : { data: list };
    });
    const source = client().pages('/graphql', {
      body: { query: 'query', variables: { first: 2 } },
      items: (body) => body.data.nodes,
      paginate: {
        cursor: ({ body }) => body.data.endCursor,
        hasMore: ({ body }) => body.data.hasNextPage,
        bodyPath: 'variables.after',
      },
    });
    const [store, sink] = [await testStore(), listSink()];
    expect(await run(() => read(source).write(sink), { store })).toMatchObject(failure('the field is broken'));
    errors = undefined;
    await run(() => read(source).write(sink), { store });
    expect(sink.rows).toEqual(records(6));
  });

  test('a loop is an error, and no rerun repeats a record', async () => {
    const { client } = await pagedApi(({ cursor = 0 }) => ({ data: records(1, +cursor), next: (cursor % 3) + 1 }));
    const [store, sink] = [await testStore(), listSink()];
    for (const _ of range(2))
      expect(await run(() => read(client().pages('/', byCursor)).write(sink), { store })).toMatchObject(
        failure('loop'),
      );
    expect(sink.rows).toEqual(records(4, 0));
  });

  test('the next page is fetched while this one is processed', async () => {
    const second = gate();
    const { client } = await pagedApi(({ cursor }) => {
      if (cursor) second.open();
      return { data: records(50, cursor ? 51 : 1), next: cursor ? null : 'b' };
    });
    const sink = listSink({ beforeCommit: () => second.opened });
    await run(() => read(client().pages('/', byCursor), { chunk: 1 }).write(sink));
    expect(sink.rows).toEqual(records(100));
  });

  test('it resumes inside a page that has shifted, with the same keys', async () => {
    const page = records(10);
    const { client } = await cursorApi([page]);
    const [store, sink] = [await testStore(), listSink()];
    const keysOfFive: string[] = [];
    const flow = () =>
      read(client().pages('/', byCursor), { chunk: 2 })
        .transform((record, { idempotencyKey }) => {
          if (record.id === 5 && keysOfFive.push(idempotencyKey) === 1) throw new Error('not yet');
          return record;
        })
        .write(sink);
    await run(flow, { store });
    expect(sink.rows).toEqual(records(4));
    page.shift();
    await run(flow, { store });
    expect([sink.rows, keysOfFive[1]]).toEqual([records(10), keysOfFive[0]]);
  });

  test('it resumes inside one huge page, with a small checkpoint', async () => {
    const { client } = await pagedApi(() => records(20_000));
    let bad = 15_001;
    const [store, sink] = [await testStore(), listSink<{ id: number }>({ refuse: ({ id }) => id === bad })];
    const flow = () => read(client().pages('/', { paginate: 'none' }), { chunk: 5000 }).write(sink);
    await run(flow, { store });
    expect(sink.rows).toHaveLength(15_000);
    expect(String(await storedUnder(store, '/checkpoint/')).length).toBeLessThan(1000);
    bad = 0;
    await run(flow, { store });
    expect(sink.rows).toEqual(records(20_000));
  });

  test('a child list is paged for each parent', async () => {
    const { client } = await pagedApi(({ cursor }, { path }) =>
      path === '/orders' ? { data: records(3) } : { data: [`${path} ${cursor ?? 'a'}`], next: cursor ? null : 'b' },
    );
    const sink = listSink();
    await run(() => {
      const shop = client();
      return read(shop.pages('/orders', byCursor))
        .split(({ id }) => shop.pages('/orders/:id', { ...byCursor, params: { id } }))
        .write(sink);
    });
    expect(sink.rows).toEqual(range(3).flatMap((id) => [`/orders/${id} a`, `/orders/${id} b`]));
  });
});

describe('offsets and page numbers', () => {
  const total = ({ body }) => body.total;
  const hasMore = ({ body }) => body.more;

  test('each record comes once, whatever the cap, the short pages and the way that the end is told', async () => {
    let list;
    const { client } = await pagedApi(({ offset, page }) => {
      const { count, cap, short, hides } = list;
      const from = page ? (page - 1) * cap : +offset;
      const size = !page && !hides && short.includes(from % 11) ? Math.ceil(cap / 3) : cap;
      const data = records(count).slice(from, from + size);
      return { data: data.filter(({ id }) => !hides || id % hides !== 0), total: count, more: from + size < count };
    });
    const lists = fc.record({
      count: fc.nat(300),
      cap: fc.integer({ min: 3, max: 12 }),
      short: fc.array(fc.nat(10), { maxLength: 3 }),
      hides: fc.constantFrom(0, 0, 4, 13),
      rule: fc.constantFrom({ offset: 'offset' }, { page: 'page' }),
      end: fc.constantFrom({}, { total }, { hasMore }),
    });
    for (list of fc.sample(fc.noBias(lists), { seed: 4, numRuns: 24 })) {
      const paginate = { ...list.rule, ...list.end };
      const { rows, summary } = await readAll(client().pages('/', { items, query: { limit: 12 }, paginate }));
      const expected = records(list.count).filter(({ id }) => !list.hides || id % list.hides !== 0);
      expect({ list, rows, error: summary.error }).toEqual({ list, rows: expected, error: undefined });
    }
  }, 60_000);

  test('empty pages in the middle do not end it', async () => {
    const pages = [records(2), [], [], records(2, 3), null];
    const { client } = await pagedApi(({ page }) => ({ data: pages[page - 1] ?? [] }));
    expect((await readAll(client().pages('/', { items, paginate: { page: 'page' } }))).rows).toEqual(records(4));
  });

  test.each([
    ['a total', { total }, 0],
    ['nothing', {}, 25],
  ])('with %s to tell the end, pages are fetched in parallel and few calls are wasted', async (_, end, waste) => {
    let [open, mostOpen] = [0, 0];
    const { client, calls } = await pagedApi(async ({ offset }) => {
      mostOpen = Math.max(mostOpen, ++open);
      await setTimeout(40);
      open--;
      return { data: records(2000).slice(+offset, +offset + 5), total: 2000 };
    });
    const { rows } = await readAll(client().pages('/', { items, paginate: { offset: 'offset', ...end } }));
    expect(rows).toEqual(records(2000));
    expect(mostOpen).toBeGreaterThan(4);
    expect(calls.length).toBeLessThanOrEqual(400 + waste);
  });

  test('a failed page is never skipped', async () => {
    let broken = '4';
    const { client } = await pagedApi(({ page }) =>
      page === broken ? new Answer(400) : { data: records(2, page * 2 - 1), total: 20 },
    );
    const [store, sink] = [await testStore(), listSink()];
    const flow = () => read(client().pages('/', { items, paginate: { page: 'page', total } })).write(sink);
    expect([await run(flow, { store }), sink.rows]).toMatchObject([failure('400'), records(6)]);
    broken = '';
    await run(flow, { store });
    expect(sink.rows).toEqual(records(20));
  });

  test('a provider that ignores the parameter is a loop', async () => {
    const { client } = await pagedApi(() => records(3));
    const { rows, summary } = await readAll(client().pages('/', { paginate: { offset: 'skip' } }));
    expect([rows, summary]).toMatchObject([records(3), failure('offset 3 gives the same records as 0')]);
  });
});

test('mistakes are named', async () => {
  const { client } = await pagedApi(() => ({ results: [] }));
  expect(() => client().pages('/', {} as never)).toThrow("pages(): paginate must be 'link', 'none', or a rule");
  expect(() => client().pages('/', { paginate: { cursor: items } } as never)).toThrow('needs one of param');
  expect((await readAll(client().pages('/', byCursor))).summary).toMatchObject(failure('results'));
  expect((await run(() => poll(client().pages('/', byCursor)).write(listSink()))).error?.message).toContain(
    'incremental',
  );
});

test.each([0, 1])('a list by offset that loses %i records while it is read gives that many warnings', async (lost) => {
  const { client } = await pagedApi(({ offset }) => {
    const all = records(30).slice(+offset === 0 ? 0 : lost);
    return { data: all.slice(+offset, +offset + 10), total: all.length };
  });
  const { lines, log } = capturedLog();
  const paginate = { offset: 'offset', total: ({ body }) => body.total };
  const { rows } = await readAll(client().pages('/orders', { items, paginate }), { log });
  expect(rows).toHaveLength(30 - lost);
  expect(lines.filter(({ msg }) => String(msg).includes('had 30 records and now has 29'))).toHaveLength(lost);
});
