import { poll, read, results } from 'millrace';
import { expect, onTestFinished, test } from 'vitest';
import { RECIPES } from '../../scripts/servers/recipes.ts';
import { Server } from '../../scripts/servers/server.ts';
import { mongoAddress } from '../../src/mongo/address.ts';
import { MongoConnection } from '../../src/mongo/connection.ts';
import { cli, jsonLines, launch } from '../support/cli.ts';
import { capturedLog, gate, listSource, range, run, start, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { connectMongo, describeWith } from '../support/servers.ts';

const PATIENTLY = { timeout: 120_000 };

const admin = (url, command) => connectMongo(url, (client) => client.db('admin').command(command));

/** Only clients with this name meet the fail points. */
const asVictim = (url) => `${url}?appName=victim&serverSelectionTimeoutMS=1000&heartbeatFrequencyMS=500`;

async function failPoint(url, mode, data) {
  const set = async (to) =>
    (await admin(url, { configureFailPoint: 'failCommand', mode: to, data: { ...data, appName: 'victim' } })).count;
  const before = await set(mode);
  const end = (): Promise<void> => set('off');
  onTestFinished(end);
  return {
    reached: () => admin(url, { waitForFailPoint: 'failCommand', timesEntered: before + 1, maxTimeMS: 60_000 }),
    end,
  };
}

/** Each result that was ever inserted, whatever the cap has removed since. */
const everInserted = (url) =>
  connectMongo(url, async (client) => {
    const oplog = client.db('local').collection('oplog.rs');
    const entries = await oplog.find({ ns: `${client.db().databaseName}.kept`, op: 'i' }).toArray();
    return entries.map(({ o }) => o._value);
  });

/** Has state in a queue and in open groups, and a cap below the size of a chunk. */
const summed = (numbers, see = (n) => n) =>
  numbers
    .split((n) => [n, 0])
    .queue('parts', { capacity: 15 })
    .transform(see)
    .aggregate()
    .transform(({ parts }) => parts[0] + parts[1])
    .write(results('kept', { max: 3 }));

const sums = (count, see?) => () => summed(read(listSource(range(count)), { chunk: 10 }), see);

const TRANSACTION = ['update', 'delete', 'commitTransaction'];
const LOST_REPLY = { writeConcernError: { code: 64, errmsg: 'waiting for replication timed out' } };

describeWith(
  'the MongoDB store, when its server fails',
  ['mongodb'],
  (server) => {
    test.each([
      ['transient errors', TRANSACTION, { errorCode: 112 }],
      ['writes whose result is unknown', ['commitTransaction', 'update', 'aggregate'], LOST_REPLY],
      ['closed connections', [...TRANSACTION, 'aggregate', 'find', 'listCollections'], { closeConnection: true }],
    ])('is exact through %s', { timeout: 300_000 }, async (_name, commands, fault) => {
      const url = await server.database();
      const numbers = range(10);
      const service = start(() => summed(poll(listSource(numbers), { every: '20ms' })), { store: asVictim(url) });
      const catchUp = () => expect.poll(() => service.progress().written, PATIENTLY).toBe(numbers.length);
      await catchUp();
      for (const command of commands) {
        // The driver tries many commands twice.
        const { reached, end } = await failPoint(url, { times: 2 }, { failCommands: [command], ...fault });
        numbers.push(...range(10, numbers.length + 1));
        await reached();
        await catchUp();
        await end();
      }
      expect(await everInserted(url)).toEqual(numbers);
    });

    test.each([
      ['the lease of the execution', 0],
      ['the lease of a lane', 1],
      ['a new token for a lane', 3],
    ])('a lost reply to taking %s is no takeover', async (_name, skip) => {
      const url = await server.database();
      const { log, lines } = capturedLog();
      const { reached, end } = await failPoint(url, { skip }, { failCommands: ['findAndModify'], ...LOST_REPLY });
      const { finished } = start(sums(5), { store: asVictim(url), log });
      await reached();
      await end();
      expect(await finished).toMatchObject({ status: 'completed', written: 5 });
      expect(lines.map(({ msg }) => msg)).toContainEqual(expect.stringContaining('waiting out an outage'));
    });

    test('a connection that is lost in a bulk write, which the driver reports as a write error, is an outage', async () => {
      const url = await server.database();
      const connection = new MongoConnection(mongoAddress(`${asVictim(url)}&retryWrites=false`));
      onTestFinished(() => connection.close());
      await failPoint(url, 'alwaysOn', { failCommands: ['insert'], closeConnection: true });
      const write = () => connection.db.collection('many').insertMany([{}]);
      await expect(connection.guard(write)).rejects.toMatchObject({ kind: 'outage' });
    });

    test("an execution's first and last commits are waited for", async () => {
      const url = await server.database();
      const store = await testStore(url);
      const flaky = await testStore(asVictim(url));
      const failed: string[] = [];
      const commit = async (fence, record) => {
        const status = /"status":"(\w+)"/.exec([...record.changes].flat().join())?.[1];
        if (!status || failed.includes(status)) return flaky.lanes.commit(fence, record);
        const { end } = await failPoint(url, 'alwaysOn', {
          failCommands: ['commitTransaction'],
          closeConnection: true,
        });
        await flaky.lanes.commit(fence, record).catch(async (error) => {
          failed.push(status);
          await end();
          throw error;
        });
      };
      const summary = await run(sums(5), { store: { ...flaky, lanes: { ...flaky.lanes, commit } } });
      expect([summary.status, failed]).toEqual(['completed', ['running', 'completed']]);
      expect(await run(sums(5), { store, definition: { identity: 'params' } })).toMatchObject({
        completedBefore: true,
      });
    });

    test('a renewal neither waits for a long commit nor aborts it, but a takeover does abort it', async () => {
      const url = await server.database();
      const [owner, other] = [await testStore(asVictim(url)), await testStore(url)];
      const fence = { name: 'lane', token: (await owner.lanes.acquire('lane', 'owner', 60_000))! };
      const slowly = (blockTimeMS) =>
        failPoint(url, { times: 1 }, { failCommands: ['commitTransaction'], blockConnection: true, blockTimeMS });

      let block = await slowly(2000);
      const committed = owner.lanes.commit(fence, { changes: [['key', 'kept']] });
      await block.reached();
      expect(await Promise.race([committed, owner.lanes.renew([fence], 60_000)])).toBe(true);
      await committed;

      block = await slowly(20_000);
      const late = owner.lanes.commit(fence, { changes: [['key', 'late']] }).catch((error) => error.kind);
      await block.reached();
      expect(await other.lanes.acquire('lane', 'other', 60_000, fence.token)).toBeGreaterThan(fence.token);
      expect(await late).toMatch(/outage|elsewhere/);
      await expect(owner.lanes.commit(fence, { changes: [['key', 'later']] })).rejects.toMatchObject({
        kind: 'elsewhere',
      });
      expect(await other.state.get(['key'])).toEqual(['kept']);
    });

    test.each([
      ['in a transaction', { failCommands: ['update'], namespace: 'millrace_state' }, 8, 1],
      ['before it has numbered its results', { failCommands: ['update'], namespace: 'millrace_feeds' }, 2, 0],
      ['before it has copied its results', { failCommands: ['aggregate'] }, 1, 0],
    ])(
      'an owner that was stopped %s is taken over, and adds nothing when it wakes',
      PATIENTLY,
      async (_name, where, skip, open) => {
        const url = await server.database();
        const { path, write } = folder();
        write('in.jsonl', range(100).join('\n'));
        write(
          'flow.js',
          `import { job, read, results } from 'millrace';
       import { jsonl } from 'millrace/channels';
       export default job({ name: 'copy', build: () => read(jsonl('in.jsonl'), { chunk: 10 }).write(results('kept', { max: 3 })) });`,
        );
        const namespace = 'namespace' in where && { namespace: `${new URL(url).pathname.slice(1)}.${where.namespace}` };
        const block = await failPoint(
          url,
          { skip },
          { ...where, ...namespace, blockConnection: true, blockTimeMS: 3000 },
        );
        const paused = launch(['run', 'flow.js', '--store', asVictim(url)], { cwd: path() });
        await block.reached();
        paused.child.kill('SIGSTOP');
        await block.end();
        // Its log lines may be in a transaction of their own.
        await expect
          .poll(async () => (await admin(url, { serverStatus: 1 })).transactions.currentInactive)
          .toBeGreaterThanOrEqual(open);
        await connectMongo(url, (client) =>
          client
            .db()
            .collection('millrace_leases')
            .updateMany({}, { $set: { expiresAt: new Date(0) } }),
        );

        const startedAt = Date.now();
        expect(await cli(['run', 'flow.js', '--store', url], { cwd: path() })).toMatchObject({ code: 0 });
        expect(Date.now() - startedAt).toBeLessThan(45_000);
        paused.child.kill('SIGCONT');
        expect(await paused.ended).toMatchObject({ code: 3 });
        expect(await everInserted(url)).toEqual(range(100));
      },
    );

    test('a job finishes the batch that another has left in their collection', PATIENTLY, async () => {
      const url = await server.database();
      const store = folder().store;
      const write = (name, values, options) =>
        run(() => read(listSource(values)).write(results('kept', { max: 2 })), {
          store,
          definition: { name, outageLimit: 0 },
          ...options,
        });
      const { end } = await failPoint(url, 'alwaysOn', { failCommands: ['aggregate'], closeConnection: true });
      expect(await write('first', range(5), { results: asVictim(url) })).toMatchObject({ status: 'failed' });
      await end();
      await write('second', range(3, 6), { results: url });
      expect(await write('first', range(5), { results: url })).toMatchObject({ status: 'completed', written: 0 });
      expect(await everInserted(url)).toEqual(range(8));
    });

    test(
      'a crash is waited out in mid-run, at launch and by a follower, and fails a job with no patience',
      { timeout: 400_000 },
      async () => {
        const url = await server.database();
        const [halfWay, down] = [gate(), gate()];
        const see = (n) => (n === 60 ? (halfWay.open(), down.opened.then(() => n)) : n);
        const { log, lines } = capturedLog();
        const definition = { outageLimit: '6m' };
        const running = start(sums(100, see), { store: asVictim(url), definition, log });
        const ticks = listSource([1]);
        await halfWay.opened;
        const follower = launch(['results', 'late', '--follow', '--store', asVictim(url)]);
        await follower.said("no results named 'late'");
        await server.process.crash();
        down.open();

        const late = start(() => read(ticks).write(results('late')), {
          store: asVictim(url),
          definition: { ...definition, name: 'late' },
        });
        const secret = asVictim(url).replace('//', '//me:hunter2@');
        const { status, error } = await run(sums(1), { store: secret, definition: { outageLimit: 0 } });
        expect([status, error?.message]).toEqual([
          'failed',
          expect.stringMatching(/^mongodb:\/\/127.*ECONNREFUSED.*outageLimit/),
        ]);
        await follower.said('waiting out an outage');
        await expect
          .poll(() => lines.map(({ msg }) => msg))
          .toContainEqual(expect.stringContaining('waiting out an outage'));
        await server.process.restart();

        expect(await running.finished).toMatchObject({ status: 'completed', written: 100 });
        expect(await late.finished).toMatchObject({ status: 'completed', written: 1 });
        expect(await everInserted(url)).toEqual(range(100));
        await expect.poll(() => jsonLines(follower.output.stdout)).toEqual([1]);
      },
    );

    test('while only the results are down, the store holds one chunk of them', async () => {
      const url = await server.database();
      const store = await testStore();
      const { end } = await failPoint(url, 'alwaysOn', { failCommands: ['update'], errorCode: 91 });
      const service = start(() => poll(listSource(range(50)), { every: '1s', pageSize: 10 }).write(results('kept')), {
        store,
        results: asVictim(url),
        drain: true,
      });
      await expect.poll(() => service.progress().waitingFor).toContain("the collection 'kept'");
      const outboxes = (await store.state.scan({ from: 'work/', to: 'work0' }, 99)).filter(({ key }) =>
        key.endsWith('/delivery'),
      );
      expect(outboxes.map(({ value }) => JSON.parse(value).receipt.texts)).toEqual([range(10).map(String)]);
      await end();
      expect(await service.finished).toMatchObject({ status: 'drained', written: 50 });
      expect(await storedResults(await testStore('memory:', { results: url }), 'kept')).toEqual(range(50));
    });
  },
  { own: true },
);

describeWith(
  'the MongoDB store on two nodes',
  ['mongodb'],
  (server) => {
    test('is exact when the primary steps down, and the other takes over', { timeout: 400_000 }, async () => {
      const second = await Server.start({
        ...RECIPES.mongodb,
        ping: (port) => RECIPES['mongodb-standalone'].ping(port),
      });
      onTestFinished(() => second.remove());
      const url = await server.database();
      const { config } = await admin(url, { replSetGetConfig: 1 });
      const members = [...config.members, { _id: 1, host: `127.0.0.1:${second.port}` }];
      await admin(url, { replSetReconfig: { ...config, version: config.version + 1, members } });
      // A new member has a vote only once the primary has seen it catch up.
      await expect.poll(async () => (await admin(url, { replSetGetStatus: 1 })).votingMembersCount, PATIENTLY).toBe(2);

      const busy = gate();
      const { finished } = start(
        sums(200, (n) => (n === 50 && busy.open(), n)),
        { store: url },
      );
      await busy.opened;
      await admin(url, { replSetStepDown: 300, secondaryCatchUpPeriodSecs: 60 });
      expect(await finished).toMatchObject({ status: 'completed', read: 200, written: 200 });
      expect((await admin(url, { hello: 1 })).primary).toBe(`127.0.0.1:${second.port}`);
      expect(await everInserted(url)).toEqual(range(200));
    });
  },
  { own: true },
);
