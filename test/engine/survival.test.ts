import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { listExecutions } from 'millrace';
import { decode } from 'millrace/kit';
import { expect, test } from 'vitest';
import { cli, launch } from '../support/cli.ts';
import { range, storedResults, testStore, toArray } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { killOften } from '../support/kills.ts';
import { connectMongo, describeWith, type TestServer } from '../support/servers.ts';
import { sqlDatabase } from '../support/sql.ts';

const ROWS = 4500;

/** It never gets past the row `UP_TO`, so each fault meets a job that is under way. */
const flowOf = (sink) => `
  import { setTimeout } from 'node:timers/promises';
  import { job, read, results } from 'millrace';
  import { csv, jsonl, mongo, sql } from 'millrace/channels';
  export default job({ name: 'load', build: () =>
    read(csv('in.csv', { columns: { id: 'integer' } }), { chunk: 25 })
      .queue('rows', { capacity: 25, consumers: { min: 1, max: 1 } })
      .transform(async (row) => {
        if (row.id % 25 === 0) await setTimeout(row.id > process.env.UP_TO ? 1e9 : 10);
        return row;
      })
      .write(${sink}) });`;

const idsOf = (rows) => rows.map(({ id }) => id);

/** Each gives the sink as code, and a way to get the ids that it has. */
const SINKS = {
  results: async () => ({ sink: "results('rows')", ids: async (store) => idsOf(await storedResults(store, 'rows')) }),
  file: async () => {
    const path = folder().path('out.jsonl');
    const lines = () => readFileSync(path, 'utf8').trim().split('\n');
    return { sink: `jsonl(${JSON.stringify(path)})`, ids: async () => idsOf(lines().map((line) => JSON.parse(line))) };
  },
  sql: async (server?: TestServer) => {
    const { url, query, session } = await sqlDatabase(server, 'CREATE TABLE t (id INT)');
    const ids = async () => (await (server ? await session() : query)('SELECT id FROM t ORDER BY id')).flat();
    return { sink: `sql(${JSON.stringify(url)}).table('t')`, ids };
  },
  mongo: async (server?: TestServer) => {
    const url = await server!.database();
    const options = server!.kind === 'mongodb' ? '{ create: true }' : "{ mode: 'upsert', key: ['id'], create: true }";
    const find = (client) => client.db().collection('t').find().sort('id').toArray();
    return {
      sink: `mongo(${JSON.stringify(url)}).collection('t', ${options})`,
      ids: async () => idsOf(await connectMongo(url, find)),
    };
  },
};

async function survive(storeServer: TestServer | undefined, open, sinkServer?: TestServer) {
  const { path, write, store: file } = folder();
  const { sink, ids } = await open(sinkServer);
  write('in.csv', `id\n${range(ROWS).join('\n')}`);
  write('flow.js', flowOf(sink));
  const storeUrl = (await storeServer?.database()) ?? file;
  const store = await testStore(storeUrl);
  const args = ['run', 'flow.js', '--store', storeUrl];
  const upTo = (row) => ({ cwd: path(), env: { UP_TO: String(row) } });
  const hasWritten = (least) =>
    expect
      .poll(async () => (await toArray(listExecutions(store)))[0].totals.written, { interval: 10, timeout: 120_000 })
      .toBeGreaterThanOrEqual(least);

  await killOften(args, { ...upTo(1500), kills: 5, longestLife: 250 });

  const owner = launch(args, upTo(ROWS - 25));
  await hasWritten(1600);
  for (const server of new Set([storeServer, sinkServer])) await server?.process.restart();
  await hasWritten(3000);

  // A process that is paused in a transaction of SQLite's can't be taken over, and so is woken to be paused again.
  for (let isTaken = false; !isTaken;) {
    owner.child.kill('SIGSTOP');
    const [{ value }] = await store.state.scan({ from: 'execution/', to: 'execution0' }, 1);
    const { subject: name } = decode(value) as { subject: string };
    const { token } = (await store.lanes.holding(name))!;
    const hasExpired = await store.lanes.renew([{ name, token }], 0).catch(() => false);
    const newcomer = hasExpired ? await cli(args, upTo(ROWS)) : undefined;
    expect([0, 3, undefined]).toContain(newcomer?.code);
    isTaken = newcomer !== undefined;
    owner.child.kill('SIGCONT');
    await setTimeout(1);
  }
  expect(await owner.ended).toMatchObject({ code: 3 });

  expect(await cli(args, upTo(ROWS))).toMatchObject({ code: 0 });
  return ids(store);
}

const SINK_SERVERS = ['postgres', 'mariadb', 'mysql', 'mongodb', 'mongodb-standalone'] as const;

/** The PostgreSQL store has most of its code from SQLite's, and so meets one sink of each way to commit. */
const WITH_POSTGRES = ['results', 'file', 'postgres'];

for (const storeKinds of [[], ['postgres'], ['mongodb']] as const) {
  const pairs = [
    ...(['results', 'file', 'sql'] as const).map((sink) => ({
      name: sink === 'sql' ? 'sqlite' : sink,
      sink,
      kinds: [],
    })),
    ...SINK_SERVERS.map((kind) => ({ name: kind, sink: kind.startsWith('mongo') ? 'mongo' : 'sql', kinds: [kind] })),
  ];
  for (const { name, sink, kinds } of pairs) {
    if (storeKinds[0] === 'postgres' && !WITH_POSTGRES.includes(name)) continue;
    describeWith(
      `the ${storeKinds[0] ?? 'sqlite'} store with the ${name} sink`,
      [...storeKinds, ...kinds],
      (...servers) => {
        test('is exact after kills, a restart of its servers, and a paused owner', { timeout: 600_000 }, async () => {
          const storeServer = storeKinds.length > 0 ? servers[0] : undefined;
          expect(await survive(storeServer, SINKS[sink], servers[storeKinds.length])).toEqual(range(ROWS));
        });
      },
      { own: true },
    );
  }
}
