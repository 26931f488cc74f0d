import { setTimeout } from 'node:timers/promises';
import { from, keepSecret, liveFlows, OutageError, poll, read, results, type Source } from 'millrace';
import { api } from 'millrace/channels';
import { describe, expect, test, vi } from 'vitest';
import { gate, listSink, listSource, range, start, testStore } from '../support/flows.ts';
import { serveJson } from '../support/json-server.ts';

/** Numbers without end. Each read takes `latency`, and gives at most `most`. */
const numbers = ({ latency = 0, most = 1000, burns = 0 } = {}): Source<number, number> => ({
  identity: 'the numbers',
  openReader: async (_context, position = 0) => ({
    async read(max) {
      if (latency) await setTimeout(latency);
      burn(burns);
      const values = range(Math.min(max, most), position);
      return { values, position: (position += values.length) };
    },
    close() {},
  }),
});

function burn(time: number) {
  for (const end = performance.now() + time; performance.now() < end;);
}

const slowSink = (time) => listSink({ beforeCommit: () => setTimeout(time) });
const slowly = (time) => (value) => setTimeout(time, value);
const never = (value) => gate().opened.then(() => value);

const waitOf = async () => (await liveFlows())[0]?.waitingFor;

/** For `expect.poll`: the verdicts of the last twelve looks, each once. */
function verdicts() {
  const seen = Array<string>(12).fill('nothing yet');
  return async () => {
    const wait = await waitOf();
    seen.push(wait?.stage ? `${wait.kind} at ${wait.stage}` : `${wait?.kind}`);
    return [...new Set(seen.slice(-12))].join(', ');
  };
}

describe('a flow names what holds it back', () => {
  // prettier-ignore
  const cases: [string, string, string, () => unknown][] = [
    ['a slow source', 'source', 'read', () => read(numbers({ latency: 40, most: 10 })).write(listSink())],
    ['a source that takes the processor', 'source', 'read', () => read(numbers({ burns: 20, most: 50 })).transform((n) => n).write(listSink())],
    ['a source with nothing new', 'source', 'read', () => poll(listSource([1]), { every: '50ms' }).write(listSink())],
    ['a slow source, though calls are always under way', 'source', 'read', () =>
      read(numbers({ latency: 50, most: 1 })).transform(slowly(300), { concurrency: 64 }).write(slowSink(20))],
    ['a slow source, through an empty queue', 'source', 'read', () =>
      read(numbers({ latency: 50, most: 1 })).queue('work', { consumers: 64 }).transform(slowly(300)).write(listSink())],
    ['a slow source, under a rate limit that it never reaches', 'source', 'read', () =>
      read(numbers({ latency: 150, most: 1 })).queue('work', { rate: '500/s' }).transform((n) => n).write(listSink())],
    ['a slow source, before a short delay', 'source', 'read', () => read(numbers({ latency: 40, most: 10 })).delay('200ms').write(listSink())],
    ['a slow sink', 'sink', 'write', () => read(numbers(), { chunk: 100 }).transform((n) => n).write(slowSink(60))],
    ['a sink that is a little slower than the source', 'sink', 'write', () =>
      read(numbers({ latency: 60 }), { chunk: 100 }).write(slowSink(100))],
    ['a source that is a little slower than the sink', 'source', 'read', () =>
      read(numbers({ latency: 100 }), { chunk: 100 }).write(slowSink(50))],
    ['a slow sink, behind a queue and its consumers', 'sink', 'write', () =>
      read(numbers()).queue('work', { capacity: 200, consumers: 200 }).transform(slowly(1)).write(slowSink(200))],
    ['a sink that hangs on the only chunk', 'sink', 'write', () =>
      poll(listSource([1]), { every: '50ms' }).write(listSink({ beforeCommit: () => gate().opened }))],
    ['the slower of two branches', 'sink', 'multicast-1.slow.write', () =>
      read(numbers()).multicast({ slow: slowSink(200), fast: results('fast') }, { capacity: 500 })],
    ['consumers, while their queue is still filling', 'consumers', 'lookup', () =>
      read(numbers({ latency: 20, most: 20 })).queue('work', { capacity: 1_000_000, consumers: 2 }).transform(slowly(20), { name: 'lookup' }).write(listSink())],
    ['consumers, after the source has ended', 'consumers', 'lookup', () =>
      read(from(range(5000))).queue('work', { consumers: 2 }).transform(slowly(20), { name: 'lookup' }).write(listSink())],
    ['the consumers of the second of two queues', 'consumers', 'second', () =>
      read(numbers()).queue('a', { capacity: 100, consumers: 4 }).transform(slowly(5), { name: 'first' })
        .queue('b', { capacity: 100 }).transform(slowly(20), { name: 'second' }).write(listSink())],
    ['the slowest of three stages', 'stage', 'middle', () =>
      read(numbers()).transform(slowly(2)).transform(slowly(20), { name: 'middle' }).transform(slowly(2)).write(slowSink(10))],
    ['a function that takes the processor', 'stage', 'heavy', () =>
      read(numbers({ latency: 2 })).transform((n) => n).transform((n) => (burn(1), n), { name: 'heavy' }).write(slowSink(2))],
    ['a call that hangs', 'stage', 'stuck', () => poll(listSource([1])).transform(never, { name: 'stuck', concurrency: 8 }).write(listSink())],
    ["a queue's rate", 'rate-limit', 'lookup', () =>
      read(numbers()).queue('work', { rate: '50/s', consumers: { max: 16 } }).transform(slowly(5), { name: 'lookup' }).write(listSink())],
    ['consumers that are too few for their rate', 'consumers', 'lookup', () =>
      read(numbers()).queue('work', { rate: '500/s', consumers: 2 }).transform(slowly(40), { name: 'lookup' }).write(listSink())],
    ['a throttle', 'rate-limit', 'throttle-1', () => read(numbers()).throttle('50/s').write(listSink())],
    ['a throttle whose keys are parked for long', 'rate-limit', 'throttle-1', () =>
      read(from(range(20))).throttle('1/min', { key: (n) => n % 2 }).write(listSink())],
    ['a delay', 'delay', 'delay-1', () => read(from(range(10))).delay('1h').write(listSink())],
    ['a delay in a service', 'delay', 'delay-1', () => poll(listSource([1]), { every: '50ms' }).queue('work').delay('1h').write(listSink())],
    ['messages that are not ready', 'delay', 'waitUntil-1', () => read(from([1])).waitUntil(() => false).write(listSink())],
  ];

  test.for(cases)('%s', async ([, kind, stage, build]) => {
    start(build);
    await expect.poll(verdicts()).toBe(`${kind} at ${stage}`);
  });

  test.for([
    ['before a sink', 'store', 80, () => slowSink(10)],
    ['that has the results', 'store', 80, () => results('out')],
    ['before a sink that is slower still', 'sink', 20, () => slowSink(150)],
  ] as const)('a slow store %s', async ([, kind, latency, sink]) => {
    const store = await testStore();
    const commit = (fence, changes) => setTimeout(latency).then(() => store.lanes.commit(fence, changes));
    start(() => read(numbers(), { chunk: 100 }).write(sink()), {
      store: { ...store, lanes: { ...store.lanes, commit } },
    });
    await expect.poll(verdicts()).toBe(`${kind} at write`);
  });

  test("a client's rate, with one call at a time", async () => {
    const { url } = await serveJson();
    start(() => {
      const client = api({ baseUrl: url, rate: '10/s' });
      return read(numbers())
        .transform(() => client.get('/'), { name: 'lookup' })
        .write(listSink());
    });
    await expect.poll(verdicts()).toBe('rate-limit at lookup');
    expect((await waitOf())!.text).toBe(`the rate limit of ${url}, at lookup`);
  });

  test("a source's rate", async () => {
    const { url } = await serveJson((_request, count) => [200, { data: [count], next: `c${count}` }]);
    const paginate = { cursor: ({ body }) => body.next, param: 'cursor' };
    start(() =>
      read(api({ baseUrl: url, rate: '10/s' }).pages('/', { items: (body) => body.data, paginate })).write(listSink()),
    );
    await expect.poll(verdicts()).toBe('rate-limit at read');
  });

  test("a sink's rate", async () => {
    const { url } = await serveJson();
    start(() => read(numbers()).write(api({ baseUrl: url, rate: '20/s' }).sink('/')));
    await expect.poll(verdicts()).toBe('rate-limit at write');
  });

  test("a provider's request to pause", async () => {
    const { url } = await serveJson(() => [429, 'slow down', { 'retry-after': '60' }]);
    start(() => {
      const client = api({ baseUrl: url });
      return read(from([1]))
        .transform(() => client.get('/'), { name: 'lookup' })
        .write(listSink());
    });
    await expect.poll(verdicts()).toBe('rate-limit at lookup');
    const [limiter] = (await liveFlows())[0]!.limiters;
    expect(limiter).toMatchObject({ name: url, stages: ['lookup'], permits: 1, refusals: 1, waiting: 1 });
    expect(limiter!.pausedUntil! - Date.now()).toBeGreaterThan(30_000);
  });

  test('a provider that is down, until it is back', async () => {
    let isDown = true;
    const { url } = await serveJson(() => (isDown ? [503] : setTimeout(20)));
    start(() => {
      const client = api({ baseUrl: url });
      return read(numbers())
        .transform(() => client.get('/'), { name: 'lookup', concurrency: 4 })
        .write(listSink());
    });
    await expect.poll(verdicts()).toBe('outage at lookup');
    isDown = false;
    await expect.poll(verdicts()).toBe('stage at lookup');
  });

  test('a sink that is down, since when, and with no secret', async () => {
    keepSecret('hunter2-of-the-sink');
    const startedAt = Date.now();
    const beforeCommit = () => Promise.reject(new OutageError('no route with hunter2-of-the-sink'));
    start(() => read(numbers()).write(listSink({ beforeCommit })));
    await expect.poll(verdicts()).toBe('outage');
    const { text, since, retryAt } = (await waitOf())!;
    expect(text).toBe('waiting out an outage: no route with ***');
    expect(since).toBeGreaterThanOrEqual(startedAt);
    expect(retryAt! - since!).toBeGreaterThan(400);
  });

  test('a store that is slow to take what goes into a queue', async () => {
    const store = await testStore();
    const commit = store.lanes.commit.bind(store.lanes);
    vi.spyOn(store.lanes, 'commit').mockImplementation(async (fence, record) => {
      if (fence.name.endsWith('/read')) await setTimeout(100);
      return commit(fence, record);
    });
    start(() => read(numbers(), { chunk: 10 }).queue('work').write(listSink()), { store });
    await expect.poll(verdicts()).toBe('store at work');
  });

  test('a pause as unhealthy', async () => {
    const fail = () => Promise.reject(new Error('a typo'));
    start(() =>
      poll(listSource(range(20)), { pauseAfter: 5 })
        .transform(fail)
        .write(listSink()),
    );
    await expect.poll(verdicts()).toBe('unhealthy');
    expect((await waitOf())!.text).toBe('paused as unhealthy: a typo');
  });

  test('the next bottleneck, once the first is gone', async () => {
    let commitTime = 300;
    const sink = listSink({ beforeCommit: () => setTimeout(commitTime) });
    start(() => read(numbers({ latency: 40 }), { chunk: 10 }).write(sink));
    await expect.poll(verdicts()).toBe('sink at write');
    commitTime = 0;
    await expect.poll(verdicts()).toBe('source at read');
  });
});
