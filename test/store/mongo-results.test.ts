import { openResults, read, results } from 'millrace';
import { expect, test } from 'vitest';
import { cli, jsonLines } from '../support/cli.ts';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, listSource, range, run, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { connectMongo, describeWith } from '../support/servers.ts';
import { resultsConformance } from './conformance.ts';

const copy =
  (values, options = {}) =>
  () =>
    read(listSource(values), { chunk: 2, ...options }).write(results('kept'));

const inDatabase = (url, use) => connectMongo(url, (client) => use(client.db()));

const documents = (url) => inDatabase(url, (db) => db.collection('kept').find().toArray());

async function resultsAt(url) {
  const place = await openResults(url);
  return storedResults(place, 'kept').finally(() => place.close());
}

describeWith(
  'results on a standalone server, beside SQLite',
  ['mongodb-standalone'],
  (server) => {
    resultsConformance(async () => testStore('memory:', { results: await server.database() }));

    test('as the store, it is refused with both ways forward', async () => {
      const { code, stderr } = await cli(
        ['run', 'flows/people.ts', 'file=in.csv', '--store', await server.database()],
        {
          env: { DATABASE_URL: 'sqlite:none.db' },
        },
      );
      expect([code, stderr]).toEqual([2, expect.stringMatching(/--replSet rs0, and run rs.initiate\(\).* --results/)]);
    });

    test('they are ordinary documents, which can be tailed', async () => {
      const url = await server.database();
      const at = new Date('2026-01-02T03:04:05Z');
      const values = [{ at, nested: { n: 1 } }, { _id: 'own' }, 'text', { tags: new Set(['a']) }];
      await run(copy(values.slice(0, 1)), { results: url });
      const tailed = await inDatabase(url, async (db) => {
        const cursor = db.collection('kept').find({}, { tailable: true, awaitData: true });
        const first = await cursor.next();
        await run(copy(values.slice(1)), { results: url });
        return [first, await cursor.next(), await cursor.next(), await cursor.next()];
      });
      expect(tailed).toEqual([
        { _id: 1, at, nested: { n: 1 } },
        { _id: 2, _ownId: 'own' },
        { _id: 3, _value: 'text' },
        { _id: 4, tags: ['a'], _exact: expect.any(String) },
      ]);
    });

    test('names that mean something to the server or the driver come back as they were', async () => {
      const url = await server.database();
      const values = [{ n: 1, $sortKey: 1 }, { $ref: 'a.b', $id: 2 }, { file: { $ref: 'fs.files', $id: 3 } }];
      expect((await run(copy(values), { results: url })).status).toBe('completed');
      expect(await resultsAt(url)).toEqual(values);
    });

    test.each([0, 1, 2])(
      'an index that refuses result %i of a chunk stops the job and its readers until it is dropped, and nothing is lost',
      async (bad) => {
        const url = await server.database();
        await run(copy([]), { results: url });
        const index = await inDatabase(url, (db) => db.collection('kept').createIndex({ at: '2dsphere' }));
        const store = await testStore('memory:', { results: url });
        const values = range(4).map((n, at) => ({ at: [at === bad ? 999 : n, n] }));
        const build = copy(values, { chunk: 3 });
        expect((await run(build, { store })).error?.message).toMatch(/has an index that refuses.*Drop/);
        const readMeanwhile = await resultsAt(url);
        await inDatabase(url, (db) => db.collection('kept').dropIndex(index));
        expect((await run(build, { store })).status).toBe('completed');
        expect([await resultsAt(url), readMeanwhile]).toEqual([values, values.slice(0, bad)]);
      },
    );

    test.each([{ max: 3 }, { maxBytes: 4096 }])(
      'a refused result is added without those of its chunk that a cap of %o has removed',
      async (cap) => {
        const url = await server.database();
        const copyOf = (values) => () => read(listSource(values), { chunk: 6 }).write(results('kept', cap));
        await run(copyOf([]), { results: url });
        const index = await inDatabase(url, (db) => db.collection('kept').createIndex({ at: '2dsphere' }));
        const store = await testStore('memory:', { results: url });
        const build = copyOf(range(6).map((n) => ({ at: [n === 5 ? 999 : n, n], text: 'x'.repeat(1200) })));
        expect((await run(build, { store })).status).toBe('failed');
        await inDatabase(url, (db) => db.collection('kept').dropIndex(index));
        await run(build, { store });
        expect((await documents(url)).map(({ _id }) => _id)).toEqual([4, 6, 5]);
      },
    );

    test('a chunk may be larger than a document, but a result that is, is a bad record', async () => {
      const url = await server.database();
      const store = await testStore();
      const lengths = [3_000_000, 16_750_000, 16_800_000, 1];
      const values = lengths.map((length) => ({ text: 'x'.repeat(length) }));
      await run(copy(values, { chunk: 4, skip: { limit: 1 } }), { store, results: url });
      expect((await resultsAt(url)).map((value) => (value as { text: string }).text.length)).toEqual(
        lengths.toSpliced(2, 1),
      );
      expect((await deadLetters(store)).map(({ place, error }) => [place, error.message])).toEqual([
        ['list record 3', expect.stringContaining('more than a document in MongoDB may')],
      ]);
    });

    test.each([
      ['is not capped', (db) => db.createCollection('kept')],
      ['holds documents that Millrace has no record of', async (db) => (await capped(db)).insertOne({ _id: 1 })],
      ['has the unique index n_1', async (db) => (await capped(db)).createIndex({ n: 1 }, { unique: true })],
      ['has a validator', (db) => capped(db, { validator: { n: 1 } })],
    ])('a collection that %s is refused before anything is read, and left as it is', async (why, create) => {
      const url = await server.database();
      await inDatabase(url, create);
      const look = () => inDatabase(url, (db) => db.listCollections().toArray());
      const before = await look();
      const source = listSource([1]);
      expect(await run(() => read(source).write(results('kept')), { results: url })).toMatchObject({
        status: 'refused',
        error: { message: expect.stringContaining(why) },
      });
      expect([await look(), source.reads]).toEqual([before, []]);
    });

    test('a collection that is dropped in mid-run comes back capped', async () => {
      const url = await server.database();
      const dropAtThree = async (n) => {
        if (n < 3) return n;
        await expect.poll(() => documents(url)).toHaveLength(2);
        await inDatabase(url, (db) => db.dropCollection('kept'));
        return n;
      };
      await run(
        () =>
          read(listSource(range(3)), { chunk: 1 })
            .transform(dropAtThree)
            .write(results('kept')),
        { results: url },
      );
      expect(await documents(url)).toEqual([{ _id: 3, _value: 3 }]);
      expect(await inDatabase(url, (db) => db.collection('kept').isCapped())).toBe(true);
    });

    test('a crash at any step loses and repeats nothing', async () => {
      const url = await server.database();
      const steps = await atEveryStep(async (step) => {
        const store = await testStore('memory:', { results: url });
        const build = () => read(listSource(range(5)), { chunk: 2 }).write(results(`step-${step}`));
        const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, store, [step]);
        expect([summary.status, await storedResults(store, `step-${step}`)]).toEqual(['completed', range(5)]);
        return crashes;
      });
      expect(steps).toBeGreaterThanOrEqual(2 * (3 + 3));
    });

    test('results of a newer format are neither written nor read', async () => {
      const url = await server.database();
      await run(copy([1]), { results: url });
      await inDatabase(url, (db) =>
        db.collection('millrace_feeds').updateOne({ _id: 'kept' }, { $set: { version: 2 } }),
      );
      expect((await run(copy([2]), { results: url })).error?.message).toContain('has format version 2');
      await expect(resultsAt(url)).rejects.toThrow('has format version 2');
      expect(await documents(url)).toEqual([{ _id: 1, _value: 1 }]);
    });

    test('a finished job leaves no result in the store', async () => {
      const store = await testStore('memory:', { results: await server.database() });
      await run(copy(['needle']), { store });
      expect(await storedResults(store, 'kept')).toEqual(['needle']);
      expect(JSON.stringify(await store.state.scan({ from: '', to: '~' }, 99))).not.toContain('needle');
    });

    /** Writes 1 to 4, and fails at 5 if `isBroken`. */
    const halfWay = (options, isBroken = true) =>
      run(
        () =>
          read(listSource(range(6)), { chunk: 2 })
            .filter((n) => (n === 5 && isBroken ? expect.unreachable() : true))
            .write(results('kept')),
        { ...options, grace: '30s' },
      );
    const refusal = (why) => ({ status: 'refused', written: 0, error: { message: expect.stringMatching(why) } });

    test('a job that has written results is refused if their place is added, dropped or changed', async () => {
      const [url, other] = [await server.database(), await server.database()];
      const [inStore, store] = [folder().store, folder().store];
      await halfWay({ store: inStore });
      expect(await halfWay({ store: inStore, results: url })).toMatchObject(
        refusal("is now the results 'kept' in MongoDB"),
      );
      await halfWay({ store, results: url });
      expect(await halfWay({ store })).toMatchObject(refusal("has written to the results 'kept' in MongoDB, but"));
      expect(await halfWay({ store, results: other })).toMatchObject(
        refusal('has had 0 commits of this job, but the store counts 2'),
      );
      expect(await halfWay({ store, results: url.replace('127.0.0.1', 'localhost') }, false)).toMatchObject({
        written: 2,
      });
      expect([await resultsAt(url), await resultsAt(other)]).toEqual([range(6), []]);
    });

    test('a store that was lost and made anew is refused, also after another job has written', async () => {
      const url = await server.database();
      await halfWay({ store: folder().store, results: url });
      await run(copy(['other']), { results: url });
      const store = folder().store;
      expect(await halfWay({ store, results: url })).toMatchObject(
        refusal('that another store committed.*--new-instance'),
      );
      await halfWay({ store, results: url, newInstance: true }, false);
      expect(await resultsAt(url)).toEqual([...range(4), 'other', ...range(6)]);
    });

    test('MILLRACE_RESULTS serves run and results, which then needs no store, and the database is millrace', async () => {
      const url = (await server.database()).replace(/\/millrace_test_\w+/, '/');
      const { path, write } = folder();
      write('in.jsonl', '{"n":1}\n');
      write(
        'flow.js',
        `import { job, read, results } from 'millrace';
       import { jsonl } from 'millrace/channels';
       export default job({ name: 'copy', build: () => read(jsonl('in.jsonl')).write(results('kept')) });`,
      );
      const options = { cwd: path(), env: { MILLRACE_RESULTS: url } };
      expect(await cli(['run', 'flow.js', '--store', 'memory:'], options)).toMatchObject({ code: 0 });
      expect(jsonLines((await cli(['results', 'kept'], options)).stdout)).toEqual([{ n: 1 }]);
      expect(await connectMongo(url, (client) => client.db('millrace').collection('kept').countDocuments())).toBe(1);
    });
  },
  { own: true },
);

function capped(db, options = {}) {
  return db.createCollection('kept', { capped: true, size: 4096, ...options });
}
