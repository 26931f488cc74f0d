import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { OutageError, poll, read } from 'millrace';
import { mongo } from 'millrace/channels';
import { Db } from 'mongodb';
import { expect, onTestFinished, test, vi } from 'vitest';
import { launch } from '../support/cli.ts';
import { listSink, range, run, testStore } from '../support/flows.ts';
import { exec, folder, root } from '../support/folder.ts';
import { mongoDatabase, writeAll } from '../support/mongo-channel.ts';
import { describeWith } from '../support/servers.ts';

const ROWS = 600;
const KEYS = 40;

/** With ACT set, it kills or stops itself just before or after its AT-th call of one of these. */
const MODULE = `
import { job, read } from 'millrace';
import { csv, mongo } from 'millrace/channels';
import { ClientSession, Collection } from 'mongodb';

const { ACT, AT, ONLY, SINK, URL } = process.env;
let steps = 0;
function step() {
  if (++steps !== Number(AT)) return;
  console.error('acting');
  process.kill(process.pid, ACT);
}
const calls = { bulkWrite: Collection, findOneAndUpdate: Collection, commitTransaction: ClientSession };
for (const [name, { prototype }] of Object.entries(calls)) {
  const real = prototype[name];
  if (!ONLY || ONLY === name)
    prototype[name] = function (...args) {
      step();
      return real.apply(this, args).finally(step);
    };
}

export default job({
  name: 'load',
  build: () =>
    read(csv('in.csv', { columns: { n: 'integer', id: 'integer' } }), { chunk: 50 })
      .write(mongo(URL).collection('items', { create: true, ...JSON.parse(SINK) })),
});`;

const rows = range(ROWS).map((n) => ({ n, id: n % KEYS }));

const CASES = {
  insert: { sink: {}, expected: rows },
  replace: { sink: { mode: 'replace' }, expected: rows },
  upsert: { sink: { mode: 'upsert', key: ['id'] }, expected: rows.slice(-KEYS) },
};

async function project(server, name) {
  const { url, items, db } = await mongoDatabase(server);
  const { path, write, store } = folder();
  const { sink, expected } = CASES[name];
  symlinkSync(join(root, 'node_modules/mongodb'), path('node_modules/mongodb'), 'junction');
  write('load.js', MODULE);
  write('in.csv', `n,id\n${rows.map(({ n, id }) => `${n},${id}\n`).join('')}`);
  const start = (env = {}) =>
    launch(['run', 'load.js'], { cwd: path(), env: { URL: url, SINK: JSON.stringify(sink), ...env } });
  const expectExact = async () =>
    expect(await items.find({}, { projection: { _id: 0, n: 1, id: 1 }, sort: 'n' }).toArray()).toEqual(expected);
  return { start, store, url, db, expectExact };
}

/** Returns a function that ends the fault, and says how often it struck. */
async function failPoint(db, mode, data) {
  const configure = (settings) => db.admin().command({ configureFailPoint: 'failCommand', ...settings });
  onTestFinished(() => configure({ mode: 'off' }));
  const { count: before } = await configure({ mode, data: { appName: 'millrace', ...data } });
  return async () => (await configure({ mode: 'off' })).count - before;
}

describeWith(
  'MongoDB under faults',
  ['mongodb', 'mongodb-standalone'],
  (server, standalone) => {
    const pairs = [
      [server, 'insert'],
      [server, 'replace'],
      [standalone, 'upsert'],
    ] as const;

    for (const [place, name] of pairs) {
      test(`${name} on ${place.kind} is exact after random kills`, { timeout: 240_000 }, async () => {
        const { start, expectExact } = await project(place, name);
        for (const at of fc.sample(fc.integer({ min: 4, max: 16 }), { seed: 3, numRuns: 5 }))
          expect(await start({ ACT: 'SIGKILL', AT: at }).ended).toMatchObject({ signal: 'SIGKILL' });
        expect(await start().ended).toMatchObject({ code: 0 });
        await expectExact();
      });

      test(`${name} on ${place.kind} is exact when a stopped owner wakes after a takeover`, async () => {
        const { start, store, expectExact } = await project(place, name);
        const stopped = start({ ACT: 'SIGSTOP', ONLY: 'bulkWrite', AT: 5 });
        await stopped.said('acting');
        exec(store, 'UPDATE millrace_lanes SET expires_at = 0');
        const { code, stderr } = await start().ended;
        expect([code, stderr]).toEqual([0, expect.not.stringContaining('outage')]);
        stopped.child.kill('SIGCONT');
        expect(await stopped.ended).toMatchObject({ code: 3 });
        await expectExact();
      });
    }

    for (const [place, name] of [pairs[0], pairs[2]]) {
      test(`${name} on ${place.kind} waits out a restart in mid-load`, { timeout: 400_000 }, async () => {
        const { start, url, expectExact } = await project(place, name);
        const load = start({ ACT: 'SIGSTOP', ONLY: 'bulkWrite', AT: 6, URL: `${url}?serverSelectionTimeoutMS=200` });
        await load.said('acting');
        await place.process.crash();
        load.child.kill('SIGCONT');
        await load.said('outage');
        await place.process.restart();
        expect(await load.ended).toMatchObject({ code: 0, stderr: expect.stringContaining('outage') });
        await expectExact();
      });
    }

    test('a kill just after publication does not publish again', async () => {
      const { start, db, expectExact } = await project(server, 'replace');
      // One transaction raises the token, one stages each chunk, and one publishes.
      const killed = await start({ ACT: 'SIGKILL', ONLY: 'commitTransaction', AT: 2 * (1 + ROWS / 50 + 1) }).ended;
      expect(killed.signal).toBe('SIGKILL');
      await expectExact();
      await db.collection('items').insertOne({ n: 0 });
      expect(await start().ended).toMatchObject({ code: 0 });
      expect((await db.collection('items').deleteOne({ n: 0 })).deletedCount).toBe(1);
      await expectExact();
    });

    const counter = (channel) =>
      channel.operations('items', () => ({ updateOne: { filter: { _id: 1 }, update: { $inc: { n: 1 } } } }));

    test.each([
      ['the connection is lost before a commit', ['commitTransaction'], { closeConnection: true }],
      [
        'a commit is made but not confirmed',
        ['commitTransaction'],
        { writeConcernError: { code: 91, errmsg: 'down' } },
      ],
      ['the connection is lost in a write', ['update'], { closeConnection: true }],
      ['writes conflict', ['update'], { errorCode: 112 }],
    ])('each message counts once if %s', async (_name, failCommands, fault) => {
      const { channel, db, stored } = await mongoDatabase(server, [{ _id: 1, n: 0 }]);
      const sink = counter(channel);
      let struck;
      let openings = 0;
      // The fault starts once the token has been raised, so that it meets a chunk.
      const openWriter = async (context) => {
        const writer = await sink.openWriter(context);
        if (openings++ === 0) struck = await failPoint(db, { times: 2 }, { failCommands, ...fault });
        return writer;
      };
      expect(await writeAll({ ...sink, openWriter }, range(9), { chunk: 3 })).toMatchObject({
        status: 'completed',
        bad: {},
      });
      expect([await stored(), await struck()]).toEqual([[{ _id: 1, n: 9 }], 2]);
    });

    test.each([
      [13, /readWrite/],
      [14031, /collection items/],
    ])('error %i of the server fails the job, and is blamed on no row', async (errorCode, why) => {
      const { channel, db } = await mongoDatabase(server, []);
      await failPoint(db, 'alwaysOn', { failCommands: ['insert'], errorCode });
      expect(await writeAll(channel.collection('items'), [{}])).toEqual({
        status: 'failed',
        error: expect.stringMatching(why),
        bad: {},
      });
    });

    test('a user who may not create the markers is told what to ask for', async () => {
      const { channel, db } = await mongoDatabase(server, []);
      await failPoint(db, 'alwaysOn', { failCommands: ['create'], errorCode: 13 });
      expect((await writeAll(channel.collection('items'), [{}])).error).toContain(
        "db.createCollection('millrace_markers')",
      );
    });

    test('a transaction that outlasts the limit of the server fails with advice, and is not tried for ever', async () => {
      const { channel, db } = await mongoDatabase(server, [{ _id: 1 }]);
      const limit = (seconds) => db.admin().command({ setParameter: 1, transactionLifetimeLimitSeconds: seconds });
      onTestFinished(() => limit(60));
      await limit(1);
      await failPoint(db, 'alwaysOn', { failCommands: ['update'], blockConnection: true, blockTimeMS: 2500 });
      const sink = counter(channel);
      expect((await writeAll(sink, [{}])).error).toMatch(/longer than the 1 s.*transactionLifetimeLimitSeconds/);
    });

    test('a whole replacement that is too large for a transaction is renamed into place, with its indexes', async () => {
      const options = { validator: { _id: { $gt: 0 } }, collation: { locale: 'de' } };
      const { channel, db, items, stored, names } = await mongoDatabase(server, [{ _id: 1 }], options);
      await items.createIndex({ at: 1 }, { expireAfterSeconds: 60 });
      await items.createIndex({ name: 'text' }, { collation: { locale: 'simple' } });
      const rules = async () => [await items.options(), new Set(await items.indexes())];
      const before = await rules();
      await failPoint(db, 'alwaysOn', { failCommands: ['delete'], errorCode: 388 });
      const scoped = await writeAll(channel.collection('items', { mode: 'replace', scope: { day: 1 } }), [{ _id: 2 }]);
      expect([scoped.error, await stored()]).toEqual([
        expect.stringMatching(/does not fit in the server's cache/),
        [{ _id: 1 }],
      ]);
      // The marker says that it is published before the rename, which then fails once.
      const rename = vi.spyOn(Db.prototype, 'renameCollection').mockRejectedValueOnce(new OutageError('lost'));
      onTestFinished(() => rename.mockRestore());
      await writeAll(channel.collection('items', { mode: 'replace' }), [{ _id: 3 }]);
      expect(rename).toHaveBeenCalledTimes(2);
      expect([await stored(), await rules(), await names()]).toEqual([
        [{ _id: 3 }],
        before,
        ['items', 'millrace_markers'],
      ]);
    });

    test('a connection to a standalone server that is lost in a write is an outage', async () => {
      const { channel, db, stored } = await mongoDatabase(standalone, []);
      const struck = await failPoint(db, { times: 1 }, { failCommands: ['update'], closeConnection: true });
      expect(await writeAll(channel.collection('items', { mode: 'upsert' }), [{ _id: 1 }])).toMatchObject({
        status: 'completed',
      });
      expect([await stored({ _id: 1 }), await struck()]).toEqual([[{ _id: 1 }], 1]);
    });

    test('a read goes on after a lost connection, and a statement has its timeout', async () => {
      const { url, db } = await mongoDatabase(
        server,
        rows.slice(0, 10).map(({ n }) => ({ _id: n })),
      );
      const struck = await failPoint(db, { times: 2 }, { failCommands: ['aggregate'], closeConnection: true });
      const sink = listSink();
      await run(() => read(mongo(url).collection('items'), { chunk: 3 }).write(sink));
      expect([sink.rows, await struck()]).toEqual([range(10).map((_id) => ({ _id })), 2]);
      const slow = mongo(url, { statementTimeout: '50ms' }).collection('items');
      await failPoint(db, 'alwaysOn', { failCommands: ['aggregate'], blockConnection: true, blockTimeMS: 200 });
      const { error } = await run(() => read(slow).write(listSink()), { definition: { outageLimit: '1ms' } });
      expect(error?.message).toMatch(/exceeded time limit/);
    });

    test('a change stream whose cursor loses its place in the oplog is opened again', async () => {
      const { channel, db, items } = await mongoDatabase(server, []);
      const options = { store: await testStore(), drain: true };
      const drain = () => run(() => poll(channel.changes('items')).write(listSink()), options);
      await drain();
      await items.insertOne({ _id: 1 });
      const struck = await failPoint(db, { times: 1 }, { failCommands: ['getMore'], errorCode: 136 });
      expect([await drain(), await struck()]).toMatchObject([{ written: 1 }, 1]);
    });

    test.each([
      [{ at: '2d' }, { at: [500, 0] }, 'point not in interval'],
      [{ at: '2d' }, { at: [1] }, 'only has 1 element'],
      [{ at: '2d' }, { at: ['x', 'y'] }, 'location object expected'],
      [{ 'list.0.n': 1 }, { list: [{ 0: { n: 1 } }] }, 'Ambiguous field name'],
      [{ shop: 1, name: 'text' }, { shop: [1, 2], name: 'a' }, 'contains an array'],
    ] as const)('a document that the index %j has no key for is a bad record: %j', async (index, document, why) => {
      const { channel, items, stored } = await mongoDatabase(server, []);
      await items.createIndex(index);
      const { bad } = await writeAll(channel.collection('items'), [{ _id: 1 }, document]);
      expect([bad, await stored()]).toEqual([{ 2: expect.stringContaining(why) }, [{ _id: 1 }]]);
    });

    test('changes that the oplog has lost are refused, with the way forward', async () => {
      const { channel, db } = await mongoDatabase(server, []);
      const options = { store: await testStore(), drain: true };
      const drain = () => run(() => poll(channel.changes('items')).write(listSink()), options);
      await drain();
      await failPoint(db, 'alwaysOn', { failCommands: ['aggregate'], errorCode: 286 });
      expect(await drain()).toMatchObject({
        status: 'refused',
        error: { message: expect.stringMatching(/oplog.*--new-instance/) },
      });
    });
  },
  { own: true },
);
