import { BsonValue, poll, PreciseDate, read } from 'millrace';
import { csv } from 'millrace/channels';
import { toJson } from 'millrace/kit';
import { Decimal128 } from 'mongodb';
import { expect, test } from 'vitest';
import { capturedLog, listSource, range, run, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { mongoDatabase, readAll, writeAll } from '../support/mongo-channel.ts';
import { describeWith } from '../support/servers.ts';

const numbered = (count, from = 1) => range(count, from).map((_id) => ({ _id }));
const matching = (pattern) => expect.stringMatching(pattern);
const POSITIVE = { validator: { n: { $not: { $lt: 0 } } } };
const OWN_FIELDS = { _id: 0, millrace_version: 0 };

/** A sink's rows, from a source that fails once when it has given `failAt` of them. */
async function failingOnce(sink, rows, failAt) {
  const store = await testStore();
  let hasFailed = false;
  const failOnce = (row) => {
    if (hasFailed || row._id !== rows[failAt]._id) return row;
    hasFailed = true;
    throw new Error('once');
  };
  const build = () => read(listSource(rows), { chunk: 5 }).transform(failOnce).write(sink);
  expect((await run(build, { store })).status).toBe('failed');
  return { store, rerun: (options = {}) => run(build, { store, ...options }) };
}

describeWith('writing MongoDB', ['mongodb', 'mongodb-standalone'], (server, standalone) => {
  test('a CSV file is stored with its declared types, and a bad row is named by its line', async () => {
    const { channel, items } = await mongoDatabase(server);
    const file = folder().write('in.csv', 'id,amount,rate\n5000000000,1.10,2\n5000000000,2.00,1\n');
    const source = csv(file, { columns: { id: 'integer', amount: 'decimal', rate: 'number' } });
    const sink = channel.collection('items', { key: ['id'], create: true });
    const { error } = await run(() => read(source, { chunk: 1 }).write(sink));
    expect(error?.message).toMatch(/in.csv line 3.*duplicate key/);
    const types = { id: { $type: 'long' }, rate: { $type: 'double' } };
    expect(await items.find(types).toArray()).toMatchObject([{ id: 5e9, amount: new Decimal128('1.10'), rate: 2 }]);
  });

  test('a wide chunk is stored in one transaction, and its messages stay as they were', async () => {
    const { channel, items, db } = await mongoDatabase(server, []);
    const rows = range(6554).map((n) => Object.freeze(Object.fromEntries(range(10).map((i) => [`c${i}`, n]))));
    await writeAll(channel.collection('items'), rows);
    expect(await items.countDocuments()).toBe(6554);
    expect(await db.collection('millrace_markers').find().toArray()).toMatchObject([{ sequence: 1 }]);
  });

  test('a rerun after a failed chunk stores each row once, and a dropped collection is noticed', async () => {
    const { channel, stored, items } = await mongoDatabase(server);
    const sink = channel.collection('items', { create: true });
    await (await failingOnce(sink, numbered(10), 7)).rerun();
    expect(await stored()).toEqual(numbered(10));
    const { rerun } = await failingOnce(sink, numbered(10, 11), 7);
    await items.drop();
    expect((await rerun()).error?.message).toMatch(/marker in collection items .* counts 0 commits/);
  });

  test.each([
    [{}, ['at', 'lines.seen']],
    [{ mode: 'upsert', newerBy: 'at' }, ['lines.seen']],
    [{ dropMicroseconds: true }, []],
  ] as const)('with %j, the fields that lose their microseconds are named once', async (options, fields) => {
    const { channel } = await mongoDatabase(server, []);
    const { log, lines } = capturedLog();
    const at = new PreciseDate(5, 1);
    const rows = range(3).map((_id) => ({ _id, whole: new Date(5), at, lines: [{ seen: at }, { seen: at }] }));
    await run(() => read(listSource(rows), { chunk: 1 }).write(channel.collection('items', options)), { log });
    expect(lines.flatMap(({ msg }) => /field '(.*)' loses its microseconds/.exec(String(msg))?.[1] ?? [])).toEqual(
      fields,
    );
  });

  test('each kind of bad document is a dead letter, and the rest are stored', async () => {
    const { channel, stored } = await mongoDatabase(server, [{ _id: 1 }], POSITIVE);
    const large = { _id: 4, text: 'x'.repeat(18 * 2 ** 20), after: 1.5 };
    const rows = [
      { _id: 1 },
      { _id: 2 },
      { _id: 3, n: -1 },
      large,
      'text',
      { _id: new PreciseDate(0, 1) },
      { _id: [1] },
    ];
    expect((await writeAll(channel.collection('items'), [...rows, { _id: 8, n: undefined }])).bad).toEqual({
      1: matching(/duplicate key/),
      3: matching(/failed validation.*"n"/),
      4: matching(/16 MiB/),
      5: matching(/must be an object/),
      6: matching(/dropMicroseconds/),
      7: matching(/_id/),
    });
    expect(await stored()).toEqual([{ _id: 1 }, { _id: 2 }, { _id: 8 }]);
  });

  test('many bad rows are found in a few transactions, and a row that only clashes with a bad one is good', async () => {
    const { channel, stored, names, db } = await mongoDatabase(server, numbered(200), POSITIVE);
    const rows = [...numbered(400), { _id: 401, n: -1 }, ...numbered(201, 201)];
    const aborted = async () => (await db.admin().serverStatus()).transactions.totalAborted;
    const before = await aborted();
    const { bad } = await writeAll(channel.collection('items'), rows);
    expect(Object.keys(bad).map(Number)).toEqual([...range(200), ...range(201, 401)]);
    expect(bad[200]).toMatch(/duplicate key error collection: \w+\.items /);
    expect((await aborted()) - before).toBeLessThan(20);
    expect(await stored()).toEqual(numbered(401));
    expect(await names()).toEqual(['items', 'millrace_markers']);
  });

  test('a fault of the whole collection is blamed on no row', async () => {
    const { channel, db } = await mongoDatabase(server, [], { capped: true, size: 4096 });
    await db.createCollection('view', { viewOn: 'items' });
    for (const [name, why] of [
      ['items', /is a capped/],
      ['view', /is a view/],
      ['itmes', /create: true/],
    ] as const)
      expect(await writeAll(channel.collection(name), numbered(1))).toEqual({
        status: 'failed',
        error: matching(why),
        bad: {},
      });
  });

  for (const place of [server, standalone]) {
    test(`an upsert needs a unique index, lets the last win and leaves absent fields, on ${place.kind}`, async () => {
      const { channel, stored, items } = await mongoDatabase(place, [{ id: 1, a: 0, b: 0, email: 'x' }]);
      await items.createIndex({ email: 1 }, { unique: true, sparse: true });
      const options = { mode: 'upsert', key: ['id'] as string[] } as const;
      expect((await writeAll(channel.collection('items', options), [{ id: 1 }])).error).toMatch(
        /no unique index on id/,
      );
      const rows = [
        { id: 1, a: 1, b: undefined },
        { id: 2, a: 1, 'c.d': '$a' },
        { id: 3, email: 'x' },
        { id: null },
        { id: { $gt: 0 }, a: 9 },
        ...range(50).map((a) => ({ id: 2, a })),
      ];
      const { bad } = await writeAll(channel.collection('items', { ...options, create: true }), rows);
      expect(bad).toEqual({
        3: matching(/duplicate key.*email/),
        4: matching(/id is the key, but the message has none/),
      });
      const all = await stored(OWN_FIELDS);
      expect(all).toHaveLength(3);
      expect(all).toEqual(
        expect.arrayContaining([{ id: 1, a: 1, b: 0, email: 'x' }, { id: 2, a: 50, 'c.d': '$a' }, rows[4]]),
      );
    });

    test(`dates are cut to the millisecond, but newerBy compares all of them, on ${place.kind}`, async () => {
      const { channel, stored, items } = await mongoDatabase(place, []);
      const at = (microseconds) => (microseconds ? new PreciseDate(5, microseconds) : new Date(5));
      const write = (rows, options = {}) =>
        writeAll(channel.collection('items', { mode: 'upsert', newerBy: 'a.at', ...options }), rows);
      const versions = (...all) => all.map((n) => ({ _id: 1, n, a: { at: at(n) }, seen: at(7) }));
      expect(await write(versions(0, 100, 900, 500))).toMatchObject({ status: 'completed', bad: {} });
      await write([{ _id: 1, other: at(3) }], { newerBy: 'other' });
      await write(versions(899, 0));
      const shown = { ...OWN_FIELDS, millrace_microseconds: 0 };
      expect(await stored(shown)).toEqual([{ n: 900, a: { at: at(0) }, seen: at(0), other: at(0) }]);

      // What is read can be written back.
      const { rows } = await readAll(channel.collection('items', { projection: { a: 1 } }));
      expect(toJson(rows)).toBe(toJson([{ _id: 1, a: { at: at(900) } }]));
      await write([{ ...rows[0], n: 'again' }]);
      expect(await stored()).toMatchObject([{ n: 'again' }]);

      await items.updateOne({}, { $set: { 'a.at': new Date(4) } });
      expect(toJson((await readAll(channel.collection('items'))).rows[0]!.a)).toBe(toJson({ at: new Date(4) }));
      await write(versions(2));
      expect(await stored()).toMatchObject([{ n: 2 }]);
      await write(versions(1), { dropMicroseconds: true });
      expect(await stored()).toMatchObject([{ n: 1 }]);
    });

    test(`newerBy keeps the newest, and an update needs its document, on ${place.kind}`, async () => {
      const { channel, stored } = await mongoDatabase(place, [
        { _id: 1, v: 5 },
        { _id: 2 },
        { _id: new Decimal128('3.0'), v: 1 },
      ]);
      const rows = [
        { _id: 1, v: 4 },
        { _id: 2, v: 7 },
        { _id: 2, v: 6 },
        { _id: 3, v: 2 },
        { _id: 4, v: 1 },
        { _id: 1, v: '9' },
        { _id: 1 },
      ];
      expect((await writeAll(channel.collection('items', { mode: 'update', newerBy: 'v' }), rows)).bad).toEqual({
        5: 'items has no document with _id 4',
        6: matching(/can't compare/),
        7: matching(/v is what newerBy compares/),
      });
      expect(
        (await writeAll(channel.collection('items', { mode: 'update', missing: 'ignore' }), [{ _id: 4 }])).bad,
      ).toEqual({});
      expect((await stored()).map(({ v }) => v)).toEqual([5, 7, 2]);
    });
  }

  test('a date with microseconds is cut in a key or a filter only if dropMicroseconds says so', async () => {
    const { channel, stored } = await mongoDatabase(server, [{ _id: new Date(5) }]);
    const at = new PreciseDate(5, 1);
    const sinksFor = (_id, options) => [
      channel.collection('items', { mode: 'update', ...options }),
      channel.operations('items', () => ({ updateOne: { filter: { _id }, update: { $set: { at } } } }), options),
      channel.modify('items', { key: () => ({ _id }), change: () => ({ at }), ...options }),
    ];
    for (const [_id, dropMicroseconds, bad] of [
      [new Date(5), undefined, {}],
      [at, undefined, { 1: matching(/_id: .*dropMicroseconds/) }],
      [at, true, {}],
      [new Date(5), false, { 1: matching(/at: .*dropMicroseconds/) }],
    ] as const)
      for (const sink of sinksFor(_id, { dropMicroseconds }))
        expect(await writeAll(sink, [{ _id, at }])).toMatchObject({ status: 'completed', bad });
    expect(await stored()).toEqual([{ _id: new Date(5), at: new Date(5) }]);
  });

  test('a delete that is older by microseconds leaves the document', async () => {
    const { channel, items } = await mongoDatabase(server, []);
    const write = (mode, microseconds) =>
      writeAll(channel.collection('items', { mode, newerBy: 'at' }), [
        { _id: 1, at: new PreciseDate(5, microseconds) },
      ]);
    await write('upsert', 2);
    await write('delete', 1);
    expect(await items.countDocuments()).toBe(1);
    await write('delete', 2);
    expect(await items.countDocuments()).toBe(0);
  });

  test.each(['insert', 'upsert'] as const)(
    'what looks like a DBRef is staged by %s, and read, as it is',
    async (mode) => {
      const { channel } = await mongoDatabase(server, []);
      const rows = [
        { _id: 1, files: [{ $ref: 'fs.files', $id: 2n ** 60n, $db: 'media' }, null], bytes: Buffer.from('\x02$ref\0') },
        { _id: 2, schema: { title: 'a', $id: 'b', $ref: 'c.json', empty: {} }, $ref: 'd.e', $id: 1 },
      ];
      expect((await writeAll(channel.collection('items', { mode, atomic: true }), rows)).status).toBe('completed');
      const copy = channel.modify('items', { key: ({ _id }) => ({ _id }), change: (row) => row });
      expect((await writeAll(copy, rows)).status).toBe('completed');
      expect(toJson((await readAll(channel.collection('items'))).rows)).toBe(toJson(rows));
    },
  );

  test('a delete takes its key as a value, and an absent document is fine', async () => {
    const { channel, stored } = await mongoDatabase(server, [
      { _id: 1, g: 'a' },
      { _id: 2, g: 'a' },
      { _id: 3, g: 'b' },
      { _id: 4 },
    ]);
    const rows = [{ g: 'a' }, { g: 'z' }, { g: { $ne: 'x' } }, {}];
    expect(
      Object.keys((await writeAll(channel.collection('items', { mode: 'delete', key: ['g'] }), rows)).bad),
    ).toEqual(['4']);
    expect(await stored()).toEqual([{ _id: 3, g: 'b' }, { _id: 4 }]);
  });

  test('with newerBy, an old delete leaves a newer document', async () => {
    const { channel, stored } = await mongoDatabase(server, [
      { _id: 1, v: 2 },
      { _id: 2, v: 2 },
    ]);
    await writeAll(channel.collection('items', { mode: 'delete', newerBy: 'v' }), [
      { _id: 1, v: 1 },
      { _id: 2, v: 2 },
    ]);
    expect(await stored()).toEqual([{ _id: 1, v: 2 }]);
  });

  test("a message's own operations take effect all or none, and its function runs once", async () => {
    const { channel, stored } = await mongoDatabase(
      server,
      [
        { _id: 'a', n: 10 },
        { _id: 'b', n: 0 },
      ],
      POSITIVE,
    );
    let calls = 0;
    const add = (_id, n) => ({ updateOne: { filter: { _id }, update: { $inc: { n } } } });
    const sink = channel.operations<{ to?: string; n: number }>(
      'items',
      ({ to, n }) => (calls++, [add(to, n), add('a', -n)]),
    );
    const { bad } = await writeAll(sink, [{ to: 'b', n: 4 }, { to: 'b', n: 7 }, { n: 1 }, { to: 'b', n: 5 }]);
    expect(bad).toEqual({ 2: matching(/validation/), 3: matching(/filter._id: it is undefined/) });
    expect([await stored(), calls]).toEqual([
      [
        { _id: 'a', n: 1 },
        { _id: 'b', n: 9 },
      ],
      4,
    ]);
    const wrong = channel.operations('items', () => ({ updateOne: { filter: {}, update: { n: 1 } } }));
    expect((await writeAll(wrong, [{}])).bad).toEqual({ 1: matching(/an operation must be like/) });
  });

  test('modify rereads after a conflict, and sees the messages before it', async () => {
    const { channel, stored, items } = await mongoDatabase(
      server,
      [{ _id: 1, n: 0, price: new Decimal128('1') }],
      POSITIVE,
    );
    const invalid = matching(/validation/);
    let interruptions = 1;
    const sink = channel.modify<{ _id: number; n: number; v: number; price: BsonValue | string }, number[]>('items', {
      key: ([_id]) => ({ _id }),
      version: 'v',
      async change({ n }, [, more]) {
        if (interruptions-- > 0) await items.updateOne({ _id: 1 }, { $inc: { n: 100, v: 1 } });
        return more === 0 ? undefined : { n: n + more!, price: '2.50' };
      },
    });
    const { bad } = await writeAll(sink, [
      [1, 1],
      [2, 1],
      [1, -500],
      [1, -500],
      [1, -500],
      [1, 2],
      [1, 0],
    ]);
    expect(bad).toEqual({ 2: 'items has no document with _id 2', 3: invalid, 4: invalid, 5: invalid });
    expect(await stored()).toEqual([{ _id: 1, n: 103, v: 3, price: new Decimal128('2.50') }]);
  });

  test.each(['insert', 'upsert', 'replace'] as const)(
    'an atomic %s shows nothing until it is complete',
    async (mode) => {
      const { channel, stored, names } = await mongoDatabase(server, [{ _id: 0 }]);
      const { rerun } = await failingOnce(channel.collection('items', { mode, atomic: true }), numbered(10), 7);
      expect(await stored()).toEqual([{ _id: 0 }]);
      expect((await rerun()).status).toBe('completed');
      expect(await stored()).toEqual(mode === 'replace' ? numbered(10) : numbered(11, 0));
      expect(await names()).toEqual(['items', 'millrace_markers']);
    },
  );

  test('a new instance drops the stage of the one before', async () => {
    const { channel, stored, names } = await mongoDatabase(server, []);
    const { rerun } = await failingOnce(channel.collection('items', { atomic: true }), numbered(10), 7);
    expect(await names()).toHaveLength(3);
    await rerun({ newInstance: true });
    expect([await stored(), await names()]).toEqual([numbered(10), ['items', 'millrace_markers']]);
  });

  test('a stage that has lost rows, or a sink that is no longer atomic, is refused', async () => {
    const { channel, stored, names, db } = await mongoDatabase(server, []);
    const { rerun, store } = await failingOnce(channel.collection('items', { atomic: true }), numbered(10), 7);
    const plain = await run(
      () =>
        read(listSource(numbered(10)))
          .transform((row) => row)
          .write(channel.collection('items')),
      { store },
    );
    expect(plain.error?.message).toMatch(/has begun to write .* with mode 'insert' and atomic/);
    await db.collection((await names()).at(-1)!).deleteOne({});
    expect([(await rerun()).error?.message, await stored()]).toEqual([matching(/has 9 of its 10 rows/), []]);
  });

  test('replace keeps to its scope, refuses bad rows as they come, and refuses empty input', async () => {
    const { channel, stored } = await mongoDatabase(
      server,
      [
        { _id: 1, day: 1 },
        { _id: 2, day: 2 },
      ],
      POSITIVE,
    );
    const replacing = (options = {}) => channel.collection('items', { mode: 'replace', scope: { day: 2 }, ...options });
    const rows = [{ _id: 2, n: 1 }, { _id: 1 }, { _id: 3, day: 1 }, { _id: 4, n: -1 }, { _id: 2 }];
    expect((await writeAll(replacing(), rows, { chunk: 2 })).bad).toEqual({
      2: 'duplicate key: items has a document with _id 1',
      3: 'its day is 1, but the scope has only 2',
      4: matching(/validation/),
      5: matching(/duplicate key/),
    });
    expect(await writeAll(replacing(), [])).toMatchObject({ status: 'refused', error: matching(/allowEmpty/) });
    expect(await stored()).toEqual([
      { _id: 1, day: 1 },
      { _id: 2, n: 1, day: 2 },
    ]);
    await writeAll(replacing({ allowEmpty: true }), []);
    expect(await stored()).toEqual([{ _id: 1, day: 1 }]);
    expect((await run(() => poll(listSource([])).write(replacing()))).error?.message).toMatch(/which a poll never is/);
  });

  test('a row that is refused only at publication leaves all unpublished', async () => {
    const { channel, stored } = await mongoDatabase(server, [], POSITIVE);
    const { error } = await writeAll(channel.collection('items', { mode: 'upsert', atomic: true }), [
      { _id: 1 },
      { _id: 2, n: -1 },
    ]);
    expect([error, await stored()]).toEqual([matching(/nothing was published.*row 2 .*validation/), []]);
  });

  test('a standalone server refuses what needs a transaction, with the way forward', async () => {
    const { channel, names } = await mongoDatabase(standalone);
    const modes = [{}, { mode: 'delete' }, { mode: 'replace' }, { mode: 'upsert', atomic: true }] as const;
    const sinks = modes.map((options) => channel.collection('items', options));
    for (const sink of [...sinks, channel.operations('items', () => [])])
      expect(await writeAll(sink, numbered(1))).toMatchObject({
        status: 'refused',
        error: matching(/rs.initiate.*'upsert'/),
      });
    expect(await names()).toEqual([]);
  });

  test('on a standalone server, a version from a clock that was ahead does not hold a write back', async () => {
    const { channel, stored } = await mongoDatabase(standalone, [{ _id: 1, millrace_version: 2n ** 50n }]);
    await writeAll(channel.collection('items', { mode: 'upsert' }), [{ _id: 1, n: 1 }]);
    expect(await stored(OWN_FIELDS)).toEqual([{ n: 1 }]);
  });
});
