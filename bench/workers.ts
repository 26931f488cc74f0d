// How work that waits scales with workers, and what a worker and each of its lanes cost the store.
import { deepStrictEqual, strictEqual } from 'node:assert';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import pg from 'pg';
import { isChosen } from './support/contest.ts';
import { withThrowaway } from './support/databases.ts';
import { projectFile } from './support/programs.ts';
import { type Serving, withService } from './support/service.ts';

const SECONDS = Number(process.env.BENCH_SECONDS ?? 10);
const LANES = 20;
const BUSY = 100;

/** What 16 calls of 50 ms at once allow. */
const WORKER_RATE = 320;

interface Traffic {
  requests: number;
  bytes: number;
}

export async function benchWorkers(folder: string): Promise<void> {
  await withThrowaway('postgres', async ({ url }) => {
    const client = new pg.Client(url);
    await client.connect();
    let serial = 0;
    async function database(): Promise<string> {
      await client.query(`CREATE DATABASE bench_${++serial}`);
      return new URL(`/bench_${serial}`, url).href;
    }
    try {
      if (isChosen('partitions'))
        await scale('a job of 12 partitions, from launch to end', folder, database, partitions);
      if (isChosen('shards'))
        await scale('a polling flow with 31 shards, in the middle of a backlog', folder, database, shards);
      if (isChosen('cost on PostgreSQL')) await cost('PostgreSQL', folder, database);
    } finally {
      await client.end();
    }
  });
  let serial = 0;
  if (isChosen('cost on MongoDB'))
    await withThrowaway('mongodb', ({ url }) =>
      cost('MongoDB', folder, async () => new URL(`/bench_${++serial}?directConnection=true`, url).href),
    );
}

/** Gives the messages done in a second. */
interface Scaling {
  job: string;
  measure(workers: Serving[], client: pg.Client): Promise<number>;
}

const partitions: Scaling = {
  job: 'partitioned',
  async measure([first], client) {
    const rows = 12 * WORKER_RATE * SECONDS;
    await client.query(`INSERT INTO numbers SELECT generate_series(1, ${rows})`);
    const startedAt = performance.now();
    const { execution } = await call<{ execution: string }>(first!, '/api/jobs/partitioned/launch', '{}');
    let status = 'running';
    for (; status === 'running'; await setTimeout(100))
      ({ status } = await call<{ status: string }>(first!, `/api/executions/${execution}`));
    const seconds = (performance.now() - startedAt) / 1000;
    deepStrictEqual([status, await countDone(client)], ['completed', rows]);
    return rows / seconds;
  },
};

const shards: Scaling = {
  job: 'sharded',
  async measure(workers, client) {
    await untilLanes(workers[0]!, 32 / workers.length);
    const rows = 3 * WORKER_RATE * SECONDS * workers.length;
    await client.query(`INSERT INTO numbers SELECT generate_series(1, ${rows})`);
    async function reach(share: number): Promise<{ done: number; at: number }> {
      for (; ; await setTimeout(50)) {
        const done = await countDone(client);
        if (done >= rows * share) return { done, at: performance.now() };
      }
    }
    const [from, to, end] = [await reach(0.2), await reach(0.8), await reach(1)];
    strictEqual(end.done, rows);
    return (1000 * (to.done - from.done)) / (to.at - from.at);
  },
};

/** The table's key refuses a row that comes twice. */
async function countDone(client: pg.Client): Promise<number> {
  return Number((await client.query<{ count: string }>('SELECT count(*) FROM done')).rows[0]!.count);
}

async function scale(title: string, folder: string, database: () => Promise<string>, work: Scaling): Promise<void> {
  console.log(`\n${title}; each worker makes 16 calls of 50 ms at once, with PostgreSQL as the store`);
  const rates: number[] = [];
  for (const count of [1, 4]) {
    const url = await database();
    const client = new pg.Client(url);
    await client.connect();
    await client.query('CREATE TABLE numbers (id integer PRIMARY KEY); CREATE TABLE done (id integer PRIMARY KEY)');
    const rate = await withWorkers(count, modulesOf(folder, [work.job]), url, (workers) =>
      work.measure(workers, client),
    );
    await client.end();
    rates.push(rate);
    console.log(
      `  ${count} ${count === 1 ? 'worker ' : 'workers'}  ${Math.round(rate).toLocaleString('en').padStart(6)}/s`,
    );
  }
  const ratio = rates[1]! / rates[0]!;
  console.log(`  four workers: ${ratio.toFixed(2)}x one (target 3.6x${ratio < 3.6 ? ', missed' : ''})`);
}

async function cost(name: string, folder: string, database: () => Promise<string>): Promise<void> {
  console.log(
    `\nWhat ${name} gets in a second, as the store. A busy lane commits ${BUSY} results of 100 bytes a second`,
  );
  const measure = async (jobs: string[], lanes: number): Promise<Traffic> =>
    withCounter(await database(), (url, traffic) =>
      withWorkers(1, modulesOf(folder, jobs), url, async ([worker]) => {
        while ((await call<{ flows: [] }>(worker!, '/api/overview')).flows.length < lanes) await setTimeout(200);
        await setTimeout(SECONDS * 1000);
        const before = { ...traffic };
        await setTimeout(SECONDS * 1000);
        return {
          requests: (traffic.requests - before.requests) / SECONDS,
          bytes: (traffic.bytes - before.bytes) / SECONDS,
        };
      }),
    );
  const print = (what: string, { requests, bytes }: Traffic): void =>
    console.log(
      `  ${what.padEnd(30)}${requests.toFixed(2).padStart(7)} requests ${(bytes / 1000).toFixed(2).padStart(8)} kB`,
    );
  const base = await measure(['ticking(0, 0)'], 1);
  const each = ({ requests, bytes }: Traffic): Traffic => ({
    requests: Math.max(0, requests - base.requests) / LANES,
    bytes: (bytes - base.bytes) / LANES,
  });
  print('a worker with one idle flow', base);
  for (const [state, size] of Object.entries({ idle: 0, busy: BUSY })) {
    const flows = Array.from({ length: LANES }, (_, index) => `ticking(${index + 1}, ${size})`);
    print(`each further ${state} flow`, each(await measure(['ticking(0, 0)', ...flows], LANES + 1)));
    print(`each ${state} shard`, each(await measure([`tickingShards(${LANES}, ${size})`], LANES + 1)));
  }
}

/** A folder with a module for each expression, which gives a job. */
function modulesOf(folder: string, jobs: string[]): string {
  const modules = join(mkdtempSync(join(folder, 'modules-')), 'flows');
  const flows = pathToFileURL(projectFile('bench/flows/workers.js')).href;
  mkdirSync(modules);
  for (const [index, job] of jobs.entries())
    writeFileSync(join(modules, `${index}.mjs`), `import * as flows from '${flows}'; export default flows.${job};`);
  return modules;
}

function withWorkers<T>(
  count: number,
  modules: string,
  url: string,
  use: (workers: Serving[]) => Promise<T>,
): Promise<T> {
  if (count === 0) return use([]);
  const args = [projectFile('dist/cli.js'), 'serve', modules, '--store', url, '--port', '0', '--trust-local'];
  return withService(args, { DATABASE_URL: url }, (worker) =>
    withWorkers(count - 1, modules, url, (others) => use([worker, ...others])),
  );
}

async function untilLanes(worker: Serving, each: number): Promise<void> {
  const isSpread = async (): Promise<boolean> =>
    (await call<{ items: { lanes: [] }[] }>(worker, '/api/workers')).items.every(({ lanes }) => lanes.length === each);
  while (!(await isSpread())) await setTimeout(200);
}

async function call<Reply>({ url }: Serving, path: string, body?: string): Promise<Reply> {
  const request = body === undefined ? {} : { method: 'POST', headers: { 'content-type': 'application/json' }, body };
  const reply = await fetch(new URL(path, url), request);
  if (!reply.ok) throw new Error(`${path}: ${await reply.text()}`);
  return (await reply.json()) as Reply;
}

/** Stands before a server. It counts the bytes in both directions, and as a request all that a client sends before an answer. */
async function withCounter<T>(target: string, use: (url: string, traffic: Traffic) => Promise<T>): Promise<T> {
  const url = new URL(target);
  const { hostname, port } = url;
  const traffic = { requests: 0, bytes: 0 };
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: hostname, port: Number(port), noDelay: true });
    let isAsking = false;
    for (const [from, to] of [
      [client, server],
      [server, client],
    ] as const) {
      from.on('error', () => to.destroy()).pipe(to);
      from.on('data', ({ length }: Buffer) => {
        traffic.bytes += length;
        if (from === client && !isAsking) traffic.requests++;
        isAsking = from === client;
      });
    }
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  url.port = String((listener.address() as AddressInfo).port);
  return use(url.href, traffic).finally(() => listener.close());
}
