import { FatalError, poll, read } from 'millrace';
import { csv } from 'millrace/channels';
import { describe, expect, test } from 'vitest';
import { deadLetters, listSink, listSource, range, run } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { keysOf, service, through } from '../../support/timeline.ts';

interface Reading {
  id?: string;
  value: number;
  number?: number;
}

const product = { reduce: (total: number, { value }: Reading) => total * value, initial: 1 };
const abc = (value: number): Reading => ({ id: 'ABC', value });
const xyz = (value: number): Reading => ({ id: 'XYZ', value });
const skip = { skip: { limit: 100 } };

describe('release', () => {
  test('interleaved groups are each released at their size', async () => {
    const { rows, stages, store } = await through([abc(3), xyz(11), abc(5), xyz(13), xyz(17), abc(7)], (flow) =>
      flow.aggregateBy('id', { size: 3, ...product }),
    );
    expect(rows).toEqual([
      { key: 'XYZ', value: 2431, count: 3, reason: 'size' },
      { key: 'ABC', value: 105, count: 3, reason: 'size' },
    ]);
    expect(stages['aggregateBy-1']).toEqual({ in: 6, created: 2, out: 2, merged: 6, filtered: 0, dead: 0, held: 0 });
    expect(await keysOf(store, 'aggregateBy')).toEqual([]);
  });

  test('a message with no key is a bad record', async () => {
    const { error } = await through([abc(3), { value: 5 }], (flow) => flow.aggregateBy('id'));
    expect(error?.message).toMatch(/^list record 2, at aggregateBy-1: the key 'id' is missing/);
  });

  test('any message may state the size, and the end of the input releases the rest', async () => {
    const messages = [{ id: 1 }, { id: 2 }, { id: 1, of: 3 }, { id: 1 }];
    const { rows } = await through(messages, (flow) => flow.aggregateBy('id', { size: ({ of }) => of }), { chunk: 1 });
    expect(rows).toEqual([
      { key: 1, parts: [messages[0], messages[2], messages[3]], count: 3, reason: 'size' },
      { key: 2, parts: [messages[1]], count: 1, reason: 'end' },
    ]);
  });

  test('a predicate sees the message and the group with it', async () => {
    const { rows } = await through([3, 5, 7, 2, 60, 2].map(abc), (flow) =>
      flow.aggregateBy('id', { ...product, until: (_, { value }) => value > 100 }),
    );
    expect(rows).toMatchObject([
      { value: 105, reason: 'until' },
      { value: 120, reason: 'until' },
      { value: 2, reason: 'end' },
    ]);
  });

  test('a repeated sequence number is filtered, and parts leave in the order of their numbers', async () => {
    const messages = [1, 3, 3, 2].map((number) => ({ ...abc(2 * number + 1), number }));
    const options = { size: 3, sequence: ({ number }) => number };
    const reduced = await through(messages, (flow) => flow.aggregateBy('id', { ...options, ...product }));
    expect(reduced).toMatchObject({ rows: [{ value: 105 }], filtered: 1 });
    const collected = await through(messages, (flow) => flow.aggregateBy('id', options), { chunk: 1 });
    expect(collected.rows).toMatchObject([{ parts: [{ number: 1 }, { number: 2 }, { number: 3 }] }]);
  });

  test('idleness counts from the last message, and releases the partial group', async () => {
    const flow = await service<Reading>((start) => start.aggregateBy('id', { size: 3, idle: 100, ...product }));
    await flow.sendAt(10, abc(3));
    await flow.sendAt(90, abc(5));
    await flow.sendAt(200, abc(7));
    await flow.waitUntil(400);
    expect(flow.rows).toEqual([
      [190, { key: 'ABC', value: 15, count: 2, reason: 'idle' }],
      [300, { key: 'ABC', value: 7, count: 1, reason: 'idle' }],
    ]);
    expect(await keysOf(flow.store, 'aggregateBy')).toEqual([]);
  });

  test('a deadline ends a trickle, also across a restart', async () => {
    const flow = await service<Reading>((start) => start.aggregateBy('id', { idle: 100, deadline: 200, ...product }));
    for (const time of [10, 90, 170]) await flow.sendAt(time, abc(2));
    await flow.restart();
    await flow.waitUntil(400);
    expect(flow.rows).toEqual([[210, { key: 'ABC', value: 8, count: 3, reason: 'deadline' }]]);
  });

  test.each([
    ['its size', [3, 5, 7], 10],
    ['a timeout', [3, 5], 60],
  ])('after a release by %s, a message is late for as long as the key is remembered', async (_, values, at) => {
    const flow = await service<Reading>((start) =>
      start.aggregateBy('id', { size: 3, idle: 50, remember: 200, ...product }),
    );
    await flow.sendAt(10, ...values.map(abc));
    await flow.sendAt(at + 190, abc(11));
    await flow.sendAt(at + 200, abc(13));
    await flow.waitUntil(600);
    expect(flow.rows.slice(1)).toEqual([
      [at + 190, { key: 'ABC', value: 11, count: 1, reason: 'late' }],
      [at + 250, { key: 'ABC', value: 13, count: 1, reason: 'idle' }],
    ]);
    expect(await keysOf(flow.store, 'aggregateBy')).toEqual([]);
  });

  test('a drain leaves open groups for the next run, which must keep them in the same way', async () => {
    const flow = await service<Reading>((start) => start.aggregateBy('id', { size: 2, idle: '1d' }));
    await flow.sendAt(10, abc(3), xyz(11), xyz(13));
    expect(await flow.drain()).toMatchObject({ status: 'drained' });
    expect(flow.rows).toMatchObject([[10, { key: 'XYZ' }]]);
    expect(await flow.drain((start) => start.aggregateBy('id', { size: 2, ...product }))).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining('has collected groups in the store, but now keeps reduced groups') },
    });
    expect(await flow.drain((start) => start)).toMatchObject({ status: 'refused' });
    await flow.restart();
    await flow.sendAt(50, abc(5));
    expect(flow.rows[1]).toMatchObject([50, { key: 'ABC', parts: [abc(3), abc(5)] }]);
  });

  test('state does not grow as groups complete one after another', async () => {
    const sizes: number[] = [];
    const flow = await service<number>((start) => start.aggregateBy((n) => n >> 1, { size: 2, idle: '1d' }));
    for (const round of range(4, 0)) {
      await flow.sendAt(20 * round + 10, ...range(501, 1000 * round));
      await flow.sendAt(20 * round + 20, ...range(499, 1000 * round + 501));
      sizes.push((await keysOf(flow.store, 'aggregateBy')).length);
    }
    expect([flow.rows.length, sizes]).toEqual([2000, [0, 0, 0, 0]]);
  });

  test('a large group is kept in pages, and comes back whole', async () => {
    const { rows, store } = await through(range(30_000), (flow) => flow.aggregateBy((n) => n % 2), { chunk: 700 });
    expect(rows).toMatchObject([0, 1].map((key) => ({ key, parts: range(30_000).filter((n) => n % 2 === key) })));
    expect(await keysOf(store, 'aggregateBy')).toEqual([]);
  });
});

describe('windows', () => {
  const window = (start, end) => ({ start: new Date(start), end: new Date(end) });

  test('by arrival, they end at whole multiples of their length', async () => {
    const flow = await service<Reading>((start) => start.aggregateBy('id', { window: 100, ...product }));
    await flow.sendAt(30, abc(2));
    await flow.sendAt(90, abc(3), xyz(5));
    await flow.sendAt(100, abc(7));
    await flow.waitUntil(300);
    expect(flow.rows).toEqual([
      [100, { key: 'ABC', value: 6, count: 2, reason: 'window', window: window(0, 100) }],
      [100, { key: 'XYZ', value: 5, count: 1, reason: 'window', window: window(0, 100) }],
      [200, { key: 'ABC', value: 7, count: 1, reason: 'window', window: window(100, 200) }],
    ]);
  });

  const byTime = (flow) =>
    flow
      .aggregateBy(() => null, { window: { length: 10, time: (time) => time, grace: 5 } })
      .transform((group) => [group.window.start.getTime(), group.parts, group.reason]);

  test("by the messages' time, they wait out the grace, and a late message leaves alone", async () => {
    const { rows, store } = await through([-3, 1, 12, 9, 15, 8, 19, 21], byTime, { chunk: 1 });
    expect(rows).toEqual([
      [-10, [-3], 'window'],
      [0, [1, 9], 'window'],
      [0, [8], 'late'],
      [10, [12, 15, 19], 'end'],
      [20, [21], 'end'],
    ]);
    expect(await keysOf(store, 'aggregateBy')).toEqual([]);
  });

  test('what has closed outlives a restart, and a time in the future closes nothing early', async () => {
    const flow = await service<number>(byTime);
    await flow.sendAt(30, 1, 21);
    await flow.restart();
    await flow.sendAt(40, 2, 1e12, 39);
    await flow.sendAt(50, 50);
    expect(flow.rows).toEqual([
      [30, [0, [1], 'window']],
      [40, [0, [2], 'late']],
      [40, [20, [21], 'window']],
      [50, [30, [39], 'window']],
    ]);
  });

  test('a time may be a date or ISO text, but no text whose zone is unknown, and no day that the month lacks', async () => {
    const times = [
      '2030-01-31',
      new Date('2030-01-31T23:59Z'),
      '2030-02-01T00:30:00+01:00',
      '2030-01-31T12:00',
      '2030-02-31',
      null,
    ];
    const { rows, store } = await through(
      times,
      (flow) => flow.aggregateBy(() => 0, { window: { length: '1d', time: (time) => time!, grace: 0 } }),
      skip,
    );
    expect(rows).toMatchObject([{ count: 3, window: window('2030-01-31', '2030-02-01') }]);
    expect((await deadLetters(store)).map(({ message }) => message)).toEqual(times.slice(3));
  });

  test('a time in seconds is a bad record, and a zone may be whole hours', async () => {
    const { rows, store } = await through(
      [1_700_000_000, 1_700_000_000_000, '2023-11-15 00:30:00.5+01'],
      (flow) => flow.aggregateBy(() => 0, { window: { length: '1d', time: (time) => time, grace: 0 } }),
      skip,
    );
    expect(rows).toMatchObject([{ count: 2, window: window('2023-11-14', '2023-11-15') }]);
    expect(await deadLetters(store)).toMatchObject([{ error: { message: expect.stringContaining('like seconds') } }]);
  });
});

describe('keys and origins', () => {
  test('decimals, dates and lists compare by value', async () => {
    const file = folder().write('in.csv', 'price,n\n1.50,1\n1.5,2\n15,3\n');
    const sink = listSink();
    await run(() =>
      read(csv(file, { columns: { price: 'decimal', n: 'integer' } }))
        .aggregateBy(['price', () => new Date(5)])
        .transform(({ key, count }) => [...key, count])
        .write(sink),
    );
    expect(sink.rows).toEqual([
      ['1.50', new Date(5), 2],
      ['15', new Date(5), 1],
    ]);
  });

  test('inside a split it gathers parts of different messages, and each group has an idempotency key of its own', async () => {
    const { rows } = await through([1, 2], (flow) =>
      flow
        .split((n) => [`a${n}`, `b${n}`])
        .aggregateBy((part) => part[0], { size: 2 })
        .split(({ parts }) => parts)
        .aggregate()
        .transform(({ parts }, { headers, idempotencyKey }) => [parts.join(), headers.place, idempotencyKey]),
    );
    expect(rows).toEqual([
      ['a1,a2', 'list record 1, part 1', expect.any(String)],
      ['b1,b2', 'list record 1, part 2', expect.any(String)],
    ]);
    expect(new Set(rows.map((row) => row![2])).size).toBe(2);
  });
});

describe('failures', () => {
  test.each([1, 3, 100])('a reduce that throws after a change leaves no trace, in chunks of %i', async (chunk) => {
    const reduce = (total, n) => {
      total.seen.push(n);
      if (n % 3 === 0) throw new Error('a multiple of three');
      return total;
    };
    const until = (n) => {
      if (n === 5) throw new Error('five');
    };
    const { rows, store } = await through(
      range(8),
      (flow) => flow.aggregateBy(() => 0, { reduce, initial: { seen: [] }, until }),
      { ...skip, chunk },
    );
    expect(rows).toEqual([{ key: 0, value: { seen: [1, 2, 4, 7, 8] }, count: 5, reason: 'end' }]);
    expect((await deadLetters(store)).map(({ message }) => message)).toEqual([3, 5, 6]);
  });

  test("a message that can't be stored is a bad record, unless it is reduced", async () => {
    const messages = [new URL('http://a.test'), 'text'];
    const collected = await through(messages, (flow) => flow.aggregateBy(() => 0), skip);
    expect(collected).toMatchObject({ rows: [{ parts: ['text'] }], deadLetters: 1 });
    const reduced = await through(messages, (flow) =>
      flow.aggregateBy(() => 0, { reduce: (text, each) => text + String(each), initial: '' }),
    );
    expect(reduced.rows).toMatchObject([{ value: 'http://a.test/text' }]);
  });

  const fatal = () => {
    throw new FatalError('no licence');
  };

  test.each([
    [
      { reduce: () => new URL('http://a.test'), initial: null },
      /reduce made a value that can't be kept.*instance of URL/,
    ],
    [{ reduce: () => {}, initial: [] }, /^list record 1, at aggregateBy-1: reduce returned nothing/],
    [{ reduce: async () => 1, initial: 0 }, /reduce returned a promise/],
    [{ until: async () => false }, /until returned a promise/],
    [{ until: fatal }, /^list record 1, at aggregateBy-1: no licence/],
  ])('a fault of the flow fails the job whatever skip allows: %#', async (options, message) => {
    const {
      status,
      error,
      deadLetters: letters,
    } = await through([1], (flow) => flow.aggregateBy(() => 0, options), skip);
    expect([status, letters]).toEqual(['failed', 0]);
    expect(error?.message).toMatch(message);
  });

  test.each([
    [{}, 'would never release a group'],
    [{ size: 0 }, 'size must be a whole number'],
    [{ size: 1, reduce: () => 0 }, 'needs both reduce and initial'],
    [{ window: { length: '1m', time: () => 0 } }, 'window.grace must be a duration'],
    [{ window: { length: '1m' } }, 'window.time is missing'],
  ])('wrong options are refused: %#', async (options, message) => {
    const { status, error } = await run(() =>
      poll(listSource([1]))
        .aggregateBy(() => 0, options as never)
        .write(listSink()),
    );
    expect([status, error?.message]).toEqual(['refused', expect.stringContaining(message)]);
  });
});
