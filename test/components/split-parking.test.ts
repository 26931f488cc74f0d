import fc from 'fast-check';
import { read, RecordError } from 'millrace';
import { api } from 'millrace/channels';
import { currentCall, Limiter } from 'millrace/kit';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, gate, heldKeys, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';
import { serve } from '../support/server.ts';

const partsOf = ({ key, n, length }) => range(length).map((part) => `${key}${n}:${part}`);
const ofKey = (rows, key) => rows.filter((row) => row.startsWith(key));

/** Splits in one of three ways. Each use of the key is refused if `isRefused` says so, as an API client's would be. */
function splitting(way, isRefused) {
  new Limiter({ name: 'test', rate: [] });
  const use = (message, position) => {
    currentCall()!.mayPark!(message.key, 0, 'its rate limit');
    if (isRefused(message, position)) currentCall()!.mayPark!(message.key, 500, 'its credentials are rejected');
  };
  const ways = {
    array: async (message) => (use(message, 0), partsOf(message)),
    async *iterator(message) {
      use(message, 0);
      for (const [index, part] of partsOf(message).entries()) {
        if (index > 0) use(message, index);
        yield part;
      }
    },
    source: (message) => ({
      identity: `${message.key}${message.n}`,
      async openReader({ state }, position = 0) {
        let last = 0;
        for await (const end of state.values('end')) last = end;
        expect(last).toBe(position);
        return {
          async read() {
            use(message, position);
            const values = partsOf(message).slice(position, position + 2);
            position += values.length;
            return values.length === 0 ? 'end' : { values, position, state: [['end', position]] };
          },
          close() {},
        };
      },
    }),
  };
  return ways[way];
}

/** Refuses each of the places, such as `2@4` for message 2 after four parts, that many times. */
function refusing(times: Record<string, number>) {
  return ({ n }, position) => times[`${n}@${position}`]!-- > 0;
}

const WAYS = ['array', 'iterator', 'source'];

test.each(WAYS.flatMap((way) => [1, 3].map((concurrency) => ({ way, concurrency }))))(
  'a crash at each step changes nothing, for $way with a concurrency of $concurrency',
  async ({ way, concurrency }) => {
    const input = ['a', 'a', 'b', 'a', 'b'].map((key, index) => ({
      key,
      n: index + 1,
      length: [5, 3, 2, 0, 4][index],
    }));
    let unbroken;
    const steps = await atEveryStep(async (step) => {
      const store = await testStore();
      const sink = listSink<{ original; parts }>();
      const fn = splitting(way, refusing({ '1@0': way === 'array' ? 2 : 0, '1@2': 2, '1@4': 1 }));
      const build = () => read(listSource(input), { chunk: 2 }).split(fn, { concurrency }).aggregate().write(sink);
      const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, store, [step]);
      expect(summary.status).toBe('completed');
      unbroken = sink.rows.map(({ original }) => original.n);
      for (const key of 'ab') {
        expect(sink.rows.filter(({ original }) => original.key === key)).toEqual(
          input.filter((message) => message.key === key).map((original) => ({ original, parts: partsOf(original) })),
        );
      }
      expect(await heldKeys(store)).toEqual([]);
      const state = await store.state.scan({ from: 'work/', to: 'work0' }, 1000);
      expect(state.filter(({ key }) => key.includes('/split-1/source/'))).toEqual([]);
      return crashes;
    });
    expect(steps).toBeGreaterThan(4);
    expect(unbroken).toEqual([3, 5, 1, 2, 4]);
  },
);

test('whatever parks and crashes, each part leaves once, in the order of its key', async () => {
  const message = fc.record({
    key: fc.constantFrom('a', 'b', 'c'),
    length: fc.nat(40),
    refusedAt: fc.array(fc.nat(4), { maxLength: 2 }),
  });
  const property = fc.asyncProperty(
    fc.array(message, { maxLength: 12 }),
    fc.constantFrom(...WAYS),
    fc.integer({ min: 1, max: 4 }),
    fc.integer({ min: 1, max: 3 }),
    fc.array(fc.nat(12), { maxLength: 3 }),
    async (given, way, concurrency, chunk, steps) => {
      const input = given.map((fields, n) => ({ ...fields, n }));
      const times = Object.fromEntries(input.flatMap(({ n, refusedAt }) => refusedAt.map((at) => [`${n}@${at}`, 1])));
      const store = await testStore();
      const sink = listSink<string>();
      const fn = splitting(way, refusing(times));
      const build = () => read(listSource(input), { chunk }).split<string>(fn, { concurrency }).write(sink);
      const { summary } = await runThroughCrashes({ build, identity: 'params' }, store, steps);
      expect(summary.status).toBe('completed');
      for (const key of 'abc') expect(ofKey(sink.rows, key)).toEqual(ofKey(input.flatMap(partsOf), key));
      expect(await heldKeys(store)).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 60 });
});

test.each(['iterator', 'source'])('a parked %s that then fails makes its group one dead letter', async (way) => {
  const input = [
    { key: 'a', n: 1, length: 6 },
    { key: 'a', n: 2, length: 1 },
  ];
  const isRefused = refusing({ '1@2': 1 });
  const fn = splitting(way, (message, position) => {
    if (message.n === 1 && position === 4) throw new RecordError('gone');
    return isRefused(message, position);
  });
  const store = await testStore();
  const sink = listSink();
  const build = () =>
    read(listSource(input), { skip: { limit: 1 } })
      .split(fn)
      .aggregate()
      .write(sink);
  await runThroughCrashes({ build }, store, []);
  expect(sink.rows).toEqual([{ original: input[1], parts: ['a2:1'] }]);
  expect(await deadLetters(store)).toMatchObject([
    {
      message: { original: input[0], parts: partsOf(input[0]!).slice(0, 4) },
      causes: [{ error: { message: 'gone' } }],
    },
  ]);
});

/** Serves `/TENANT/PARENT` as three pages, unless `refuse` answers the request. */
async function provider(refuse) {
  const requests: string[] = [];
  const baseUrl = await serve((request, response) => {
    const { pathname, searchParams } = new URL(request.url!, 'http://localhost');
    const page = Number(searchParams.get('cursor') ?? 1);
    requests.push(`${pathname}:${page}`);
    if (refuse(pathname, page, response)) return;
    const body = { items: [`${pathname.slice(1)}:${page}`], next: page < 3 ? page + 1 : null };
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  });
  const sink = listSink<string>();
  const build = (concurrency) => () => {
    const client = api({ baseUrl, rate: '500/s', auth: { bearer: (tenant) => `token-of-${tenant}` } });
    return read(listSource(['acme/1', 'other/1', 'acme/2', 'other/2']))
      .split(
        (path) =>
          client.for(path.split('/')[0]!).pages<string>(`/${path}`, {
            items: (body) => body.items,
            paginate: { cursor: ({ body }) => body.next, param: 'cursor' },
          }),
        { concurrency },
      )
      .write(sink);
  };
  return { requests, rows: sink.rows, build };
}

const pagesOf = (tenant) => [1, 2].flatMap((parent) => [1, 2, 3].map((page) => `${tenant}/${parent}:${page}`));

test.each([1, 4])(
  'a tenant that is revoked between two pages parks only itself (concurrency %i)',
  async (concurrency) => {
    let isRevoked = true;
    const { requests, rows, build } = await provider(
      (path, page, response) => isRevoked && path.startsWith('/acme') && page > 1 && response.writeHead(401).end(),
    );
    const store = await testStore();
    const options = { store, definition: { outageLimit: '300ms' } };
    expect((await run(build(concurrency), options)).error?.message).toMatch(/the key 'acme' has made no progress.*401/);
    expect(rows).toEqual(['acme/1:1', ...pagesOf('other')]);
    isRevoked = false;
    expect((await run(build(concurrency), options)).status).toBe('completed');
    expect(ofKey(rows, 'acme')).toEqual(pagesOf('acme'));
    expect(requests.filter((request) => request === '/acme/1:1')).toHaveLength(1);
    expect(await deadLetters(store)).toEqual([]);
  },
);

test('the last pages of a slow tenant commit before a revoked one fails the run', async () => {
  const { rows, build } = await provider((path, page, response) => {
    if (path.startsWith('/acme')) return response.writeHead(401).end();
    if (path !== '/other/2' || page < 3) return false;
    const last = JSON.stringify({ items: ['other/2:3'], next: null });
    return setTimeout(() => response.writeHead(200, { 'content-type': 'application/json' }).end(last), 1500);
  });
  const { error } = await run(build(1), { definition: { outageLimit: '50ms' } });
  expect(error?.message).toMatch(/the key 'acme' has made no progress/);
  expect(rows).toEqual(pagesOf('other'));
});

test('a tenant that is told to wait an hour holds up no other', async () => {
  const { rows, build } = await provider(
    (path, page, response) =>
      path.startsWith('/acme') && page === 2 && response.writeHead(429, { 'retry-after': '3600' }).end(),
  );
  start(build(1));
  await expect.poll(() => rows, { timeout: 20_000 }).toEqual(['acme/1:1', ...pagesOf('other')]);
});

test.each(['array', 'source'])('what a later message had got of its %s is not fetched again', async (way) => {
  const input = range(3).map((n) => ({ key: 'a', n, length: 3 }));
  const uses: string[] = [];
  const others = gate();
  const isRefused = refusing({ '1@0': 1 });
  const split = splitting(way, (message, position) => {
    const use = `${message.n}@${position}`;
    if (uses.push(use) === (way === 'array' ? 2 : 6)) others.open();
    return isRefused(message, position);
  });
  const sink = listSink();
  await run(() =>
    read(listSource(input))
      .split(async (message) => (message.n === 1 && (await others.opened), split(message)), { concurrency: 3 })
      .write(sink),
  );
  expect(sink.rows).toEqual(input.flatMap(partsOf));
  expect(uses.filter((use, index) => uses.indexOf(use) < index)).toEqual(['1@0']);
});

test("a parked iterator's large parts come a few at a time", async () => {
  new Limiter({ name: 'test', rate: [] });
  const page = 'x'.repeat(1024 * 1024);
  let calls = 0;
  async function* pages() {
    if (calls++ === 0) currentCall()!.mayPark!('key', 10, 'its credentials are rejected');
    for (let count = 0; count < 40; count++) yield page;
  }
  const sink = listSink();
  await run(() =>
    read(listSource([1]))
      .split(pages)
      .write(sink),
  );
  expect([calls, sink.rows.length]).toEqual([2, 40]);
  expect(Math.max(...sink.commits)).toBeLessThanOrEqual(4);
});
