import { readdirSync } from 'node:fs';
import { type DryRunEvent, job, OutageError, poll, read, results, runJob, sharedQueue, startDryRun } from 'millrace';
import { api, csv, jsonl, sql } from 'millrace/channels';
import { fakeApi } from 'millrace/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { gate, listSource, range, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

async function dryRun(build, options = {}) {
  const events: DryRunEvent[] = [];
  const summary = await startDryRun(job({ name: 'test', build }), {
    onEvent: (event) => events.push(event),
    ...options,
  }).finished;
  return { events, summary, values: events.flatMap((event) => (event.type === 'write' ? [event.value] : [])) };
}

test('it reports what a sink would get, and makes no store, file or database', async () => {
  const { path, write } = folder();
  vi.stubEnv('MILLRACE_STORE', path('store.db'));
  const input = csv(write('in.csv', 'n\n1\nx\n3\n'), { columns: { n: 'integer' } });
  const before = readdirSync(path());
  for (const sink of [
    sql(`sqlite:${path('out.db')}`).table('t', { create: true }),
    jsonl(path('out/a.jsonl')),
    results('out'),
  ]) {
    const { events } = await dryRun(() => read(input, { skip: { limit: 1 } }).write(sink as never));
    const write = (n) => ({ type: 'write', sink: { id: 'write', identity: sink.identity }, value: { n } });
    expect(events).toMatchObject([
      write(1),
      write(3),
      { type: 'dead-letter', letter: { place: `${path('in.csv')} line 3` } },
    ]);
  }
  expect(readdirSync(path())).toEqual(before);
});

test('the limit holds across an outage, and no more is asked for', async () => {
  const source = listSource(range(100));
  let outages = 1;
  const flaky = {
    ...source,
    async openReader(context, position) {
      const reader = await source.openReader(context, position);
      return {
        ...reader,
        read: (max) =>
          source.position > 0 && outages-- > 0 ? Promise.reject(new OutageError('down')) : reader.read(max),
      };
    },
  };
  const { values } = await dryRun(() => poll(flaky, { pageSize: 3 }).write(results('out')), { limit: 5 });
  expect([values, source.reads]).toEqual([range(5), [3, 2]]);
});

test('delays are withheld, and functions can tell that it is a dry run', async () => {
  const { events } = await dryRun(() =>
    read(listSource([1]))
      .delay('7d')
      .transform((_, { dryRun: is }) => is)
      .write(results('out')),
  );
  expect(events).toMatchObject([{ type: 'withheld', action: 'the wait at delay-1' }, { value: true }]);
});

test('a source that acknowledges is refused before it is read', async () => {
  const calls: string[] = [];
  const reader = Object.fromEntries(['read', 'committed', 'close'].map((name) => [name, () => calls.push(name)]));
  const { summary } = await dryRun(() =>
    poll({ identity: 'the broker', openReader: async () => reader as never }).write(results('out')),
  );
  expect([summary.status, summary.error?.message, calls]).toEqual([
    'refused',
    expect.stringContaining('the broker consumes what it reads'),
    ['close'],
  ]);
});

test('a slow listener holds the flow back', async () => {
  const [heard, released] = [gate(), gate()];
  const build = () => read(listSource(range(10)), { chunk: 2 }).write(results('out'));
  let events = 0;
  const onEvent = () => (events++, heard.open(), released.opened);
  const execution = startDryRun(job({ name: 'test', build }), { onEvent });
  await heard.opened;
  await new Promise((resolve) => setTimeout(resolve, 50));
  expect(events).toBe(2);
  released.open();
  expect([(await execution.finished).written, events]).toEqual([10, 10]);
});

test('calls that write are withheld, and those that only read are made', async () => {
  const answer = () => [{ id: 1 }];
  const methods = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'];
  const routes = Object.fromEntries(methods.map((method) => [`${method} /:path`, answer]));
  const fake = await fakeApi({ routes });
  const { url, requests } = fake;
  onTestFinished(() => fake.close());
  const { events } = await dryRun(() => {
    const client = api({ baseUrl: url });
    return read(client.pages('/graphql', { body: { query: '{ orders }' }, items: (body) => body, paginate: 'none' }))
      .transform(async (order) => {
        await client.get('/get');
        await client.post('/search', { safe: true });
        for (const method of ['put', 'patch', 'delete'] as const) await client[method]('/order');
        return client.post('/order', { body: order });
      })
      .write(client.sink('/sink'));
  });
  expect(requests.map(({ method, path }) => `${method} ${path}`)).toEqual([
    'POST /graphql',
    'GET /get',
    'POST /search',
  ]);
  expect(events).toMatchObject([
    ...['PUT', 'PATCH', 'DELETE'].map((method) => ({ action: expect.stringMatching(`^${method} .*/order$`) })),
    { action: expect.stringMatching('^POST .*/order$'), value: { id: 1 } },
    { type: 'write', value: { id: 1 } },
  ]);
});

test('a shared queue is neither emptied nor added to', async () => {
  const store = await testStore();
  const sending = (numbers) => () => read(listSource(numbers)).write(sharedQueue('work'));
  const taking = () => poll(sharedQueue('work')).write(results('out'));
  await runJob(job({ name: 'send', build: sending([1, 2, 3]) }), { store });
  expect((await dryRun(sending([4]), { store })).values).toEqual([4]);
  expect((await dryRun(taking, { store, limit: 2 })).values).toEqual([1, 2]);
  await runJob(job({ name: 'test', build: taking }), { store, drain: true });
  expect(await storedResults(store, 'out')).toEqual([1, 2, 3]);
});
