import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { BsonValue, poll, read } from 'millrace';
import { csv, jsonl, mongo } from 'millrace/channels';
import { BSON, Decimal128, Long, ObjectId, UUID } from 'mongodb';
import { expect, test } from 'vitest';
import { gate, listSink, range, run, start, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { mongoDatabase, readAll, writeAll } from '../support/mongo-channel.ts';
import { describeWith } from '../support/servers.ts';

const numbered = (count, from = 1, more = (_id) => ({})) => range(count, from).map((_id) => ({ _id, ...more(_id) }));
const idsOf = (rows) => rows.map(({ _id }) => _id);

/** A polling job. Each `drain` gives what it delivered. */
async function poller(source, options = {}) {
  const store = await testStore();
  const sink = listSink();
  const drain = async () => {
    const { error } = await run(() => poll(source, options).write(sink), { store, drain: true });
    if (error) throw new Error(error.message);
    // oxlint-disable-next-line typescript/no-explicit-any
    return sink.rows.splice(0) as any[];
  };
  return { drain, store, sink };
}

test('options that are wrong, or would do nothing, are refused by name', () => {
  const db = mongo('mongodb://127.0.0.1/shop');
  expect(() => db.collection('a', { newerBy: 'at' })).toThrow("newerBy needs mode 'upsert' or 'update' or 'delete'");
  expect(() => db.collection('a', { key: ['$id'] })).toThrow("key[0] must be a field's name");
  expect(() => db.collection('a', { key: [] })).toThrow('one or more fields');
  expect(() => db.query('a', [{ $out: 'b' }])).toThrow('is $out');
  expect(mongo('mongodb://ann:hunter22@127.0.0.1', { database: 'x' }).collection('a').identity).toBe(
    'collection a of mongodb://127.0.0.1/x',
  );
});

describeWith('reading MongoDB', ['mongodb', 'mongodb-standalone'], (server, standalone) => {
  test('ids of all types are each read once, in pages of one', async () => {
    const ids = [null, NaN, 1, 2.5, Long.fromString('9007199254740993'), '1', 'a', { a: 1 }, { a: 2 }, new UUID()];
    const all = [...ids, new ObjectId(), true, new Date(5)];
    const { channel, db } = await mongoDatabase(server, []);
    await db.command({ insert: 'items', documents: all.map((_id, n) => ({ _id, n })).toReversed() });
    const { rows } = await readAll(channel.collection('items'), { chunk: 1 });
    expect(rows.map(({ n }) => n)).toEqual(range(all.length, 0));
    await db.command({
      insert: 'items',
      documents: [
        {
          _id: new Map([
            ['b', 1],
            ['2', 1],
          ]),
        },
      ],
    });
    expect((await readAll(channel.collection('items'))).error).toMatch(/can't be read in that order/);
  });

  test('values survive a queue into another collection, and are plain text in files', async () => {
    const document = {
      _id: new ObjectId('0123456789abcdef01234567'),
      price: new Decimal128('12345678901234567890.10'),
      big: Long.fromString('9007199254740993'),
      wide: Long.fromNumber(5e9),
      at: new Date(0),
      bytes: Buffer.from('hi'),
      uuid: new UUID('01234567-89ab-4def-8123-456789abcdef'),
    };
    const { channel, db } = await mongoDatabase(server, [document]);
    const { path } = folder();
    for (const sink of [channel.collection('copy', { create: true }), jsonl(path('a.jsonl')), csv(path('a.csv'))])
      await run(() => read(channel.collection('items')).queue('q').write(sink));
    const copied = (await db.collection('copy').findOne({}, { raw: true })) as unknown as Uint8Array;
    expect(Buffer.from(copied)).toEqual(BSON.serialize(document));
    const cells = ['0123456789abcdef01234567', '12345678901234567890.10', '9007199254740993', '5000000000'];
    expect(readFileSync(path('a.csv'), 'utf8').split('\n')[1]).toBe(
      `${cells.join()},1970-01-01T00:00:00.000Z,aGk=,01234567-89ab-4def-8123-456789abcdef`,
    );
    expect(readFileSync(path('a.jsonl'), 'utf8')).toContain(
      `{"_id":"${cells[0]}","price":"${cells[1]}","big":${cells[2]},`,
    );
  });

  test('a filter takes message values, and a projection may hide what orders the documents', async () => {
    const owner = new ObjectId();
    const { channel } = await mongoDatabase(server, [
      ...numbered(3, 1, (id) => ({ owner, at: { n: -id }, name: `n${id}` })),
      { _id: 4 },
    ]);
    const filter = { owner: new BsonValue('objectId', owner.toHexString()) };
    const names = [{ name: 'n3' }, { name: 'n2' }, { name: 'n1' }];
    for (const projection of [{ _id: 0, name: 1 } as const, { _id: 0, at: 0, owner: 0 } as const]) {
      const source = channel.collection('items', { filter, projection, incremental: { by: 'at.n' } });
      expect((await readAll(source, { chunk: 1 })).rows).toStrictEqual(names);
    }
    expect((await readAll(channel.collection('items', { filter: { owner: undefined } }))).error).toMatch(
      /owner: it is undefined/,
    );
    expect((await readAll(channel.collection('itmes'))).error).toMatch(/there is no collection itmes/);
  });

  test('a page of large documents is cut by its size', async () => {
    const { channel } = await mongoDatabase(
      server,
      numbered(7, 1, () => ({ text: 'x'.repeat(1_500_000) })),
    );
    const reader = await channel.collection('items').openReader({ polling: false } as never, undefined);
    const pages: unknown[] = [];
    for (let page; typeof (page = await reader.read(1000)) === 'object';) pages.push(idsOf(page.values));
    await reader.close();
    expect(pages).toEqual([[1, 2, 3], [4, 5, 6], [7]]);
  });

  test('the checkpoint follows commits: a row that fails once arrives on the rerun', async () => {
    const { channel } = await mongoDatabase(server, numbered(20));
    const [store, sink] = [await testStore(), listSink()];
    let failures = 1;
    const failOnce = (row) => (row._id === 2 && failures-- > 0 ? Promise.reject(new Error('once')) : row);
    const build = () => read(channel.collection('items'), { chunk: 1 }).transform(failOnce).write(sink);
    expect((await run(build, { store })).error?.message).toMatch(/items document 2.*once/);
    await run(build, { store });
    expect(idsOf(sink.rows)).toEqual(range(20));
  });

  test.each([
    [{}, 'no at'],
    [{ at: null }, 'no at'],
    [{ at: [new Date(3), new Date(9)] }, 'as its at'],
    [{ at: '2020-01-01' }, 'where others have a value of type'],
  ])('a cursor value that no page would hold stops the poll, which goes on once it is mended: %j', async (odd, why) => {
    const { channel, items } = await mongoDatabase(
      server,
      numbered(2, 1, (id) => ({ at: new Date(id) })),
    );
    const { drain } = await poller(channel.collection('items', { incremental: { by: 'at' } }));
    expect(idsOf(await drain())).toEqual([1, 2]);
    await items.insertOne({ _id: 3, ...odd });
    await expect(drain()).rejects.toThrow(why);
    await items.updateOne({ _id: 3 }, { $set: { at: new Date(3) } });
    expect(idsOf(await drain())).toEqual([3]);
  });

  test('a cursor field whose type has changed in all documents is not taken for nothing new', async () => {
    const { channel, items } = await mongoDatabase(server, [{ _id: 1, at: '2020-01-01' }]);
    const { drain } = await poller(channel.collection('items', { incremental: { by: 'at' } }));
    await drain();
    await items.updateMany({}, { $set: { at: new Date() } });
    await expect(drain()).rejects.toThrow('others have a value of type string');
  });

  test('a poll delivers, once, a document that equals the cursor, commits late or is changed', async () => {
    const { channel, items, db } = await mongoDatabase(
      server,
      numbered(30, 10, () => ({ at: 4 })),
    );
    const { drain } = await poller(channel.collection('items', { incremental: { by: 'at' } }), { pageSize: 7 });
    const session = db.client.startSession();
    session.startTransaction();
    await items.insertOne({ _id: 5, at: 5 }, { session });
    await items.insertOne({ _id: 6, at: 6 });
    expect(idsOf(await drain())).toEqual([...range(30, 10), 6]);
    await session.commitTransaction();
    await items.insertOne({ _id: 1, at: 6 });
    await items.updateOne({ _id: 10 }, { $set: { at: 7 } });
    expect(idsOf(await drain())).toEqual([10, 5, 1]);
    expect(await drain()).toEqual([]);
  });

  test('a query is read in pages by its key, and refused if that does not tell its results apart', async () => {
    const { channel } = await mongoDatabase(
      server,
      numbered(3, 1, () => ({ tags: ['a', 'b'] })),
    );
    const unwound = [{ $unwind: '$tags' }];
    const { rows } = await readAll(channel.query('items', unwound, { key: ['_id', 'tags'] }), { chunk: 1 });
    expect(rows.map(({ _id, tags }) => [_id, tags].join(''))).toEqual(['1a', '1b', '2a', '2b', '3a', '3b']);
    expect((await readAll(channel.query('items', unwound), { chunk: 1 })).error).toMatch(/gives 1 twice/);
    expect((await readAll(channel.query('items', [], { key: ['tags'] }))).error).toMatch(/gives an array in tags/);
    expect((await readAll(channel.query('items', [], { key: ['code'] }))).error).toMatch(/with no code/);
  });

  test("a query's last stages run on each page alone, unless they change its order", async () => {
    const { channel, db } = await mongoDatabase(
      server,
      numbered(100, 1, (n) => ({ n })),
    );
    await db.command({ profile: 2 });
    const shaped = channel.query('items', [{ $set: { twice: { $add: ['$n', '$n'] } } }, { $project: { twice: 1 } }]);
    expect((await readAll(shaped, { chunk: 10 })).rows).toEqual(numbered(100, 1, (n) => ({ twice: 2 * n })));
    await db.command({ profile: 0 });
    const pages = await db
      .collection('system.profile')
      .find({ 'command.pipeline.$sort': { $exists: true } })
      .toArray();
    expect(Math.max(...pages.map(({ docsExamined }) => docsExamined))).toBe(11);
    const reversed = channel.query('items', [{ $set: { _id: { $subtract: [101, '$n'] } } }]);
    expect((await readAll(reversed, { chunk: 10 })).rows).toEqual(numbered(100, 1, (id) => ({ n: 101 - id })));
  });

  for (const place of [server, standalone]) {
    test(`pollers that claim share the documents, each once, on ${place.kind}`, async () => {
      const waiting = numbered(90, 1, () => ({ status: 'new' }));
      const { channel, stored } = await mongoDatabase(place, [...waiting, { _id: 91, status: 'held' }]);
      const source = channel.collection('items', { claim: { by: 'status' } });
      const pollers = await Promise.all(range(3).map(() => poller(source, { pageSize: 10 })));
      const rows = (await Promise.all(pollers.map(({ drain }) => drain()))).flat();
      expect(rows.toSorted((a, b) => a._id - b._id)).toEqual(numbered(90, 1, () => ({ status: 'processing' })));
      expect(await stored()).toEqual([...numbered(90, 1, () => ({ status: 'done' })), { _id: 91, status: 'held' }]);
    });
  }

  test("a live poller's claim outlasts its expiry, and a dead one's is taken over", async () => {
    const { channel, items } = await mongoDatabase(
      standalone,
      numbered(2, 1, () => ({ status: 'new' })),
    );
    const source = channel.collection('items', { claim: { by: 'status', expiry: '1500ms' } });
    const stuck = start(() =>
      poll(source)
        .transform(() => gate().opened)
        .write(listSink()),
    );
    await expect.poll(() => items.countDocuments({ status: 'processing' })).toBe(2);
    const { drain } = await poller(source);
    await setTimeout(1800);
    expect(await drain()).toEqual([]);
    stuck.stop();
    await stuck.finished;
    // Each document has its own time of renewal, so they may come in two runs.
    const taken: unknown[] = [];
    await expect.poll(async () => (taken.push(...idsOf(await drain())), taken)).toEqual([1, 2]);
  });

  test('changes are delivered once from the first run on, even if that saw none', async () => {
    const { channel, items, db } = await mongoDatabase(server, [{ _id: 0 }]);
    const { drain } = await poller(channel.changes('items'), { pageSize: 2 });
    expect(await drain()).toEqual([]);
    await items.insertMany([{ _id: 1, a: 1, b: 1 }, { _id: 2 }]);
    await db.collection('other').insertOne({});
    await items.updateOne({ _id: 1 }, { $set: { a: new Decimal128('1.10') }, $unset: { b: 1 } });
    await items.deleteOne({ _id: 2 });
    const at = expect.any(Date);
    expect(await drain()).toEqual([
      { operation: 'insert', id: 1, document: { _id: 1, a: 1, b: 1 }, changed: [], at },
      { operation: 'insert', id: 2, document: { _id: 2 }, changed: [], at },
      {
        operation: 'update',
        id: 1,
        document: { _id: 1, a: new BsonValue('decimal', '1.10') },
        changed: ['a', 'b'],
        at,
      },
      { operation: 'delete', id: 2, document: null, changed: [], at },
    ]);
    expect(await drain()).toEqual([]);
  });

  test('a change keeps a DBRef whose collection has a dot', async () => {
    const { channel, items } = await mongoDatabase(server, []);
    const { drain } = await poller(channel.changes('items'));
    await drain();
    const document = { _id: 1, file: { $ref: 'fs.files', $id: 2 } };
    await items.insertOne(document);
    expect(await drain()).toMatchObject([{ id: 1, document }]);
  });

  test('writes are journaled, whatever the URL says', async () => {
    const { url, db } = await mongoDatabase(standalone, []);
    await db.command({ profile: 2 });
    await writeAll(mongo(`${url}?w=1&journal=false`).collection('items', { mode: 'upsert' }), [{ _id: 1 }]);
    const concerns = await db.collection('system.profile').distinct('command.writeConcern');
    expect(concerns).toEqual([{ w: 'majority', j: true, wtimeout: 30_000 }]);
  });

  test('changes resume within one write, whatever the type of the last id', async () => {
    const { channel, items } = await mongoDatabase(server, []);
    const readOne = async (position?) => {
      const reader = await channel.changes('items').openReader({ polling: true, signal: {} } as never, position);
      return (await reader.read(1).finally(() => reader.close())) as { values: unknown[]; position };
    };
    let { position } = await readOne();
    const ids = [2n ** 60n, 2n ** 31n, 7n, 1.5, 2 ** 40, new Decimal128('2.50'), { a: 2n ** 40n }, 'last'];
    await items.insertMany(ids.map((_id, n) => ({ _id, n })));
    for (const n of ids.keys()) {
      const page = await readOne(position);
      expect(page.values).toMatchObject([{ document: { n } }]);
      ({ position } = page);
    }
  });

  test("a quiet collection's position moves with the oplog", async () => {
    const { channel, db } = await mongoDatabase(server, []);
    const open = (position) => channel.changes('items').openReader({ polling: true, signal: {} } as never, position);
    const positions: { token?: string }[] = [];
    for (const _ of range(3)) {
      await db.collection('other').insertOne({});
      const reader = await open(positions.at(-1));
      positions.push(((await reader.read(1)) as { position: object }).position);
      await reader.close();
    }
    expect(positions[2]!.token! > positions[1]!.token!).toBe(true);
  });

  test('a drop ends the changes after those before it, and a standalone server has none', async () => {
    const { channel, items } = await mongoDatabase(server, []);
    const { drain, sink } = await poller(channel.changes('items', { operations: ['insert'] }));
    await drain();
    await items.insertOne({ _id: 1 });
    await items.deleteOne({ _id: 1 });
    await items.drop();
    for (const _ of range(2)) await expect(drain()).rejects.toThrow(/has had a drop.*--new-instance/);
    expect(sink.rows).toMatchObject([{ operation: 'insert', id: 1 }]);
    const other = await poller((await mongoDatabase(standalone, [])).channel.changes('items'));
    await expect(other.drain()).rejects.toThrow('--replSet rs0');
  });
});
