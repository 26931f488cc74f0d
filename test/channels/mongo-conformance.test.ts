import { job, poll, read, resetJob, results, rewindJob, runJob, startJob } from 'millrace';
import { sinkChecks, sourceChecks } from 'millrace/testing';
import { ObjectId } from 'mongodb';
import { expect, test } from 'vitest';
import { describeChecks } from '../support/checks.ts';
import { dryPoll, idsAfterRewinds } from '../support/cursors.ts';
import { listSource, storedResults, testStore } from '../support/flows.ts';
import { mongoDatabase } from '../support/mongo-channel.ts';
import { describeWith } from '../support/servers.ts';

describeWith('MongoDB', ['mongodb'], (server) => {
  const record = (id): object => ({ _id: id, name: `record ${id}` });

  const reading =
    (options, more = {}) =>
    async (records) => {
      const { channel, items } = await mongoDatabase(server, []);
      const add = async (some) => some.length > 0 && items.insertMany(some.map((each) => ({ ...each, ...more })));
      await add(records);
      return { source: channel.collection<object>('items', options), add };
    };
  describeChecks('reading a collection', sourceChecks({ create: reading({}), record }));
  describeChecks(
    'polling a collection',
    sourceChecks({ create: reading({ incremental: { by: '_id' } }), record, polling: true }),
  );
  describeChecks(
    'claiming documents',
    sourceChecks({
      create: reading({ claim: { by: 'status' }, projection: { status: false } }, { status: 'new' }),
      record,
      polling: true,
    }),
  );

  for (const [title, options] of Object.entries({ inserting: {}, 'inserting atomically': { atomic: true } })) {
    const create = async () => {
      const { channel, stored } = await mongoDatabase(server, []);
      return { sink: channel.collection<object>('items', options), read: () => stored() };
    };
    describeChecks(title, sinkChecks({ create, record, bad: { _id: 1 } }));
  }

  test('a dry run reads the ready documents, and claims none', async () => {
    const documents = ['new', 'done', 'new'].map((status, id) => ({ _id: id, id, status }));
    const { channel, stored, names } = await mongoDatabase(server, documents);
    const events = await dryPoll(channel.collection('items', { claim: { by: 'status' } }));
    expect(events).toEqual([expect.stringContaining('claim the ready rows of collection items'), 0, 2]);
    expect([await stored(), await names()]).toEqual([documents, ['items']]);
  });

  test('a rewind reads from an ObjectId or a time on', async () => {
    const documents = [1, 2, 3].map((id) => {
      const at = new Date(Date.UTC(2026, 0, id, 12));
      return { _id: ObjectId.createFromTime(at.getTime() / 1000), id, at };
    });
    const { channel } = await mongoDatabase(server, documents);
    const refused = expect.stringContaining("so it can't be moved to '7'");
    const byId = channel.collection('items', { incremental: { by: '_id' } });
    expect(await idsAfterRewinds(byId, [String(documents[2]!._id), '2026-01-02', '7'])).toEqual([[3], [2, 3], refused]);
    const byTime = channel.query('items', [{ $match: { id: { $ne: 3 } } }], { incremental: { by: 'at' } });
    expect(await idsAfterRewinds(byTime, ['2026-01-02T13:00:00+01:00', '2025-01-01', '7'])).toEqual([
      [2],
      [1, 2],
      refused,
    ]);
  });

  test('a job on a MongoDB store is rewound and reset', async () => {
    const { channel } = await mongoDatabase(server, [{ _id: 1 }, { _id: 2 }]);
    const store = await testStore(await server.database());
    const source = channel.collection('items', { incremental: { by: '_id' } });
    const service = job({
      name: 'test',
      build: () =>
        poll(source)
          .transform(({ _id }) => _id)
          .write(results('out')),
    });
    for (const change of [
      async () => {},
      () => rewindJob(store, service, { to: '2' }),
      () => resetJob(store, service),
    ]) {
      await change();
      await runJob(service, { store, drain: true });
    }
    expect(await storedResults(store, 'out')).toEqual([1, 2, 2, 1, 2]);
  });

  test('a reset drops what an atomic load has staged', async () => {
    const [{ channel, stored, names }, store] = [await mongoDatabase(server, []), await testStore()];
    const rows = [{ _id: 1 }, { _id: 2 }, { _id: 2 }];
    const build = () => read(listSource(rows), { chunk: 2 }).write(channel.collection('items', { atomic: true }));
    const load = job({ name: 'test', build });
    expect((await startJob(load, { store }).finished).written).toBe(2);
    await resetJob(store, load);
    expect(await names()).toEqual(['items', 'millrace_markers']);
    rows.splice(0, 3, { _id: 7 });
    expect((await startJob(load, { store }).finished).status).toBe('completed');
    expect(await stored()).toEqual([{ _id: 7 }]);
  });
});
