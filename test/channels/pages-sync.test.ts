import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { FatalError, poll, systemClock } from 'millrace';
import { expect, test, vi } from 'vitest';
import { MergedReader } from '../../channels/http/pages/merged-reader.ts';
import { advance } from '../../channels/http/pages/watermark.ts';
import { deadLetters, listSink, range, run, start, testStore } from '../support/flows.ts';
import { Answer, pagedApi, storedUnder } from '../support/paged-api.ts';

const at = (minute) => new Date(Date.UTC(2026, 0, 1, 0, minute)).toISOString();
const record = (id, minute = id) => ({ id, updated: at(minute) });
const items = (body) => body.data;
const cursor = { cursor: ({ body }) => body.next, param: 'cursor' };
const changedSince = (all, since) =>
  since ? all.filter(({ updated }) => updated >= new Date(since).toISOString()) : all;
const ids = (rows) => rows.map(({ id }) => id).toSorted((a, b) => a - b);

function pageOf(list, from, size) {
  return { data: list.slice(+from, +from + size), next: +from + size < list.length ? +from + size : null };
}

/** Each call of `sync` is a run of one job that drains. */
async function syncing(client, { incremental = {}, ...options }: Record<string, object> = {}) {
  const [store, sink] = [await testStore(), listSink()];
  const settings = {
    items,
    paginate: cursor,
    incremental: { by: 'updated', param: 'since', ...incremental },
    ...options,
  };
  const flow = (every?) => poll(client().pages('/orders', settings), { every }).write(sink);
  return { store, rows: sink.rows, flow, sync: () => run(() => flow(), { store, drain: true }) };
}

test('each version comes once, also one that shows late within the look-back', async () => {
  const all = [record(1, 0), record(2, 55), record(3, 60)];
  const { client, calls } = await pagedApi(({ since, cursor: from = 0 }) => pageOf(changedSince(all, since), from, 2));
  const { rows, sync } = await syncing(client);
  await sync();
  all.push(record(4, 52));
  all[0] = record(1, 61);
  await sync();
  await sync();
  expect(rows).toEqual([record(1, 0), record(2, 55), record(3, 60), record(1, 61), record(4, 52)]);
  expect(calls.at(-1)!.since).toMatch(/^2026-01-01T00:50:\d\dZ$/);
});

test('a newest-first sweep that fails loses nothing, and an expired token restarts it with no duplicates', async () => {
  const all = range(10).map((id) => record(id, 1000 - id * 60));
  let era = 1;
  const { client } = await pagedApi(({ since, cursor: token = `${era}:0` }) => {
    const [issued, from] = token.split(':');
    if (+issued !== era) return new Answer(410);
    if (era === 1 && from === '6') return new Answer(401);
    const { data, next } = pageOf(changedSince(all, since), from, 3);
    return { data, next: next && `${era}:${next}` };
  });
  const { rows, sync } = await syncing(client);
  expect([(await sync()).status, rows.length]).toEqual(['failed', 6]);
  era = 2;
  await sync();
  expect(rows).toEqual(all);
});

test('a page that is always refused fails the run', async () => {
  const { client } = await pagedApi((query) => (query.cursor ? new Answer(400) : { data: [record(1)], next: 'b' }));
  const { rows, sync } = await syncing(client);
  expect([(await sync()).status, rows]).toEqual(['failed', [record(1)]]);
});

test('a record that slips into a page that has been read is found', async () => {
  const all = range(9).map((id) => record(id, id * 60));
  const { client } = await pagedApi(({ since, page }) => {
    if (page === '2' && all.length === 9) all.shift();
    return pageOf(changedSince(all, since), (page - 1) * 3, 3);
  });
  const { rows, sync } = await syncing(client, { paginate: { page: 'page', concurrency: 1 } });
  await sync();
  expect(ids(rows)).toEqual(range(9));
});

test('a change behind a sweep that outlasts the look-back is found', async () => {
  const all = range(3).map((id) => record(id));
  const touch = (id) => (all[id - 1] = { id, updated: new Date().toISOString() });
  const { client, calls } = await pagedApi(async ({ since, cursor: from = 0 }) => {
    if (calls.length === 2) await setTimeout(1200, touch(1)).then(() => touch(3));
    return pageOf(changedSince(all, since), from, 1);
  });
  const { rows, sync } = await syncing(client, { incremental: { lookBack: '10ms' } });
  await sync();
  await sync();
  expect(rows).toEqual([record(1), record(2), all[2], all[0]]);
});

test('a second change within one second is a version, but a field that differs in each reply is not', async () => {
  const all = [{ ...record(1), state: 'new' }];
  let date = at(1);
  const { client } = await pagedApi(() => new Answer(200, { data: all }, { date: new Date(date).toUTCString() }));
  const { rows, sync } = await syncing(client);
  await sync();
  await sync();
  date = at(2);
  for (const state of ['labelled', 'noise']) {
    all[0] = { ...record(1), state };
    await sync();
  }
  expect(rows).toMatchObject([{ state: 'new' }, { state: 'labelled' }]);
});

test('a record with no time is one dead letter', async () => {
  const { client } = await pagedApi(() => ({ data: [record(1), { id: 2 }, record(3)] }));
  const { rows, sync, store } = await syncing(client);
  await sync();
  await sync();
  expect([ids(rows), (await deadLetters(store)).length]).toEqual([[1, 3], 1]);
});

test('a FatalError from the function for the time fails the sync, and the next run has every record', async () => {
  const { client } = await pagedApi(() => ({ data: [record(1), record(2), record(3)] }));
  let isBroken = true;
  const by = ({ id, updated }) => {
    if (isBroken && id === 2) throw new FatalError('no calendar');
    return updated;
  };
  const { rows, sync } = await syncing(client, { incremental: { by } });
  expect(await sync()).toMatchObject({
    status: 'failed',
    deadLetters: 0,
    error: { message: expect.stringContaining('no calendar') },
  });
  isBroken = false;
  await sync();
  expect(ids(rows)).toEqual([1, 2, 3]);
});

test('200,000 records with one time come once each, and no checkpoint grows with them', async () => {
  const all = range(200_000).map((id) => record(id, 0));
  const { client, calls } = await pagedApi(({ since, cursor: from = 0 }) =>
    pageOf(since && new Date(since) > new Date(at(0)) ? [] : all, from, 5000),
  );
  const { rows, sync, store } = await syncing(client, { incremental: { lookBack: '1ms' } });
  const checkpointSize = async () => String(await storedUnder(store, '/checkpoint/')).length;
  await sync();
  expect(await checkpointSize()).toBeLessThan(1000);
  await sync();
  await setTimeout(1050);
  await sync();
  calls.length = 0;
  await sync();
  expect([rows.length, new Set(ids(rows)).size]).toEqual([200_000, 200_000]);
  expect([calls.length, await storedUnder(store, '/seen/')]).toEqual([1, []]);
}, 60_000);

test('a token that expires after more records than memory keeps makes no duplicates', async () => {
  let hasExpired = false;
  const { client } = await pagedApi(({ cursor: from = 0 }) => {
    if (from === '270000' && !hasExpired) return ((hasExpired = true), new Answer(410));
    return { data: range(10_000, +from).map((id) => ({ id, updated: 1.7e9 })), next: from < 270_000 && +from + 10_000 };
  });
  const { rows, sync } = await syncing(client);
  await sync();
  expect([hasExpired, rows.length, new Set(ids(rows)).size]).toEqual([true, 280_000, 280_000]);
}, 60_000);

test('the floor never falls, and never passes what may still show', () => {
  const sweeps = fc.array(
    fc.record({ pause: fc.nat(5000), takes: fc.nat(5000), quiet: fc.nat(5000), isLong: fc.boolean() }),
  );
  fc.assert(
    fc.property(sweeps, fc.nat(3000), fc.integer({ min: -1e7, max: 1e7 }), (all, lookBack, skew) => {
      let [now, watermark] = [1.7e12, {} as ReturnType<typeof advance>];
      for (const { pause, takes, quiet, isLong } of all) {
        const startedAt = (now += pause);
        now += takes;
        const sweep = { startedAt, providerTime: startedAt, newest: now + skew - quiet, isLong };
        const next = advance(watermark, sweep, lookBack, now);
        expect(next.floor).toBeLessThanOrEqual(startedAt + skew - lookBack);
        expect(next.floor).toBeGreaterThanOrEqual(watermark.floor ?? 0);
        watermark = next;
      }
    }),
    { seed: 4 },
  );
});

async function tenantsApi(answers) {
  const auth = { bearer: (tenant) => `token-${tenant}` };
  return pagedApi((_, { request }) => answers[request.headers.authorization.slice('Bearer token-'.length)](), { auth });
}

test('a throttled and a revoked tenant hold up only themselves', async () => {
  const all = [record(1)];
  const answers = {
    slow: () => new Answer(429, {}, { 'retry-after': '3600' }),
    revoked: (): unknown => new Answer(401),
    fine: () => ({ data: all }),
  };
  const { client } = await tenantsApi(answers);
  const { rows, flow } = await syncing(client, { tenants: Object.keys(answers) });
  start(() => flow('20ms'));
  await vi.waitUntil(() => rows.length === 1, 20_000);
  all.push(record(2));
  await vi.waitUntil(() => rows.length === 2, 20_000);
  expect(rows).toEqual(all.map((each) => ({ tenant: 'fine', record: each })));
});

test('a drain syncs the other tenants before it fails for one, and each goes on from its own cursor', async () => {
  const answers = { a: (): unknown => new Answer(401), b: () => ({ data: [record(1, 500)] }) };
  const { client } = await tenantsApi(answers);
  const { rows, sync } = await syncing(client, { tenants: async () => ['a', 'b'] });
  expect((await sync()).status).toBe('failed');
  answers.a = () => ({ data: [record(1)] });
  expect((await sync()).error).toBeUndefined();
  expect(rows).toEqual([
    { tenant: 'b', record: record(1, 500) },
    { tenant: 'a', record: record(1) },
  ]);
  expect(client().for('a').pages('/', { paginate: 'none' }).identity).not.toBe(
    client().pages('/', { paginate: 'none' }).identity,
  );
});

const byLink = { next: ({ body }) => body.next };

test.each([
  ['a numeric cursor', cursor, (page) => page],
  ['a cursor of digits', cursor, String],
  ['/page/2', byLink, (page) => `/orders/page/${page}`],
  ['?p=2', byLink, (page) => `/orders?p=${page}`],
  ['?from=2', byLink, (page) => `/orders?from=${page}`],
  ['page numbers', { page: 'p', concurrency: 1 }, String],
])('with %s, a record is found whose page a deletion has emptied', async (_name, paginate, tokenOf) => {
  const all = range(4).map((id) => record(id, id * 60));
  const { client } = await pagedApi((query, { path }) => {
    const page = Number(query.cursor ?? query.p ?? query.from ?? path.split('/')[3] ?? 1);
    if (page === 2 && all.length === 4) all.shift();
    const { data, next } = pageOf(all, (page - 1) * 3, 3);
    return { data, next: next && tokenOf(page + 1) };
  });
  const { rows, sync } = await syncing(client, { paginate });
  await sync();
  expect(ids(rows)).toEqual(range(4));
});

test('a tenant that has used up its restarts gives up its dead token when it is tried again', async () => {
  let sweeps = 0;
  const { client } = await pagedApi(({ cursor: token }) => {
    if (!token) return { data: [record(1)], next: ++sweeps > 3 ? 'live' : 'dead' };
    return token === 'live' ? { data: [record(2)] } : new Answer(410);
  });
  const { rows, flow } = await syncing(client, { tenants: ['a'] });
  start(() => flow('1h'));
  await vi.waitUntil(() => rows.length === 2, 20_000);
  expect(rows).toEqual([1, 2].map((id) => ({ tenant: 'a', record: record(id) })));
});

test('a service opens a tenant again whose reader has failed to open', async () => {
  const open = vi.fn<() => Promise<never>>().mockRejectedValueOnce(new Error('the store is busy'));
  open.mockResolvedValue({ read: async () => ({ values: [7], position: 1 }), close() {} } as never);
  const context = {
    signal: new AbortController().signal,
    polling: true,
    pollEvery: 1000,
    shared: { clock: systemClock },
    state: { values: () => [] },
    log: { warn() {} },
  };
  const reader = await MergedReader.open([{ name: 'orders', tenant: 'a', open }], context as never);
  expect(await reader.read(1)).toMatchObject({ values: [{ tenant: 'a', record: 7 }] });
  reader.close();
});
