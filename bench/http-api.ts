import { ok } from 'node:assert';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { projectFile } from './support/programs.ts';
import { seedHistory } from './support/seed-history.ts';
import { withService } from './support/service.ts';

const EXECUTIONS = Number(process.env.BENCH_COUNT || 1_000_000);
const ROUNDS = 9;
const TARGET = 100;

/** Times each call of the API, from its request to the end of its reply, on a store with a long history. */
export async function benchHttpApi(base: string): Promise<void> {
  const store = join(base, 'store.db');
  await seedHistory(store, EXECUTIONS);
  new Database(join(base, 'orders.db'))
    .exec('CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1)')
    .close();
  const modules = ['entries', 'nightly', 'orders-feed'].map((name) => projectFile(`bench/flows/served/${name}.js`));
  const args = [projectFile('dist/cli.js'), 'serve', ...modules, '--store', store, '--port', '0', '--trust-local'];
  const times = new Map<string, number[]>();
  await withService(args, { FOLDER: base }, ({ url }) => callAll(timer(url, times)));

  console.log(`\nThe HTTP API with ${EXECUTIONS.toLocaleString('en')} executions stored (ms: median, slowest)`);
  for (const [name, each] of times) {
    const [median, slowest] = [each.toSorted((a, b) => a - b)[each.length >> 1]!, Math.max(...each)];
    const cells = [median, slowest].map((time) => time.toFixed(1).padStart(8));
    console.log(`  ${name.padEnd(64)}${cells.join('')}${slowest < TARGET ? '' : `  (target ${TARGET}, missed)`}`);
  }
}

interface Reply {
  state: string;
  execution: string;
  items: { id: string; instance: string }[];
  next: string;
}

/** `route` is a method and a path, in which each `:name` takes the next of `names`. With `isTimed` off it only looks. */
type Call = (route: string, options?: { names?: string[]; body?: object; isTimed?: boolean }) => Promise<Reply>;

function timer(url: URL, times: Map<string, number[]>): Call {
  return async (route, { names = [], body, isTimed = true } = {}) => {
    const [method, path] = route.replaceAll(/:\w+/g, () => names.shift()!).split(' ') as [string, string];
    const startedAt = performance.now();
    const response = await fetch(new URL(path, url), {
      method,
      ...(body && { body: JSON.stringify(body), headers: { 'content-type': 'application/json' } }),
    });
    const text = await response.text();
    if (isTimed) times.set(route, [...(times.get(route) ?? []), performance.now() - startedAt]);
    ok(response.ok, `${route}: ${text}`);
    return (response.headers.get('content-type') === 'application/json' ? JSON.parse(text) : {}) as Reply;
  };
}

async function callAll(call: Call): Promise<void> {
  async function ended(job: string, id: string): Promise<string> {
    const look = (): Promise<Reply> => call('GET /api/jobs/:job', { names: [job], isTimed: false });
    while ((await look()).state === 'running') await setTimeout(20);
    await setTimeout(100);
    return id;
  }
  const launch = async (file: string): Promise<string> =>
    ended(
      'entries',
      (await call('POST /api/jobs/entries/launch', { body: { params: { file, region: 'north' } } })).execution,
    );

  await call('GET /livez', { isTimed: false });
  for (let round = 0; round < ROUNDS; round++) {
    for (const path of ['/', '/livez', '/readyz', '/metrics', '/api/openapi.json', '/api/overview'])
      await call(`GET ${path}`);
    for (const path of ['jobs/entries', 'jobs/entries/graph', 'executions/latest', 'retention'])
      await call(`GET /api/${path}`);

    const until = new Date(Date.now() - (round + 2) * 86_400_000).toISOString();
    const { items, next } = await call('GET /api/executions?until=:time', { names: [until] });
    await call('GET /api/executions?after=:next', { names: [next] });
    await call('GET /api/executions?instance=:id', { names: [items[0]!.instance] });
    await call('GET /api/executions?param=file=:file', { names: [`inbox/${round * 1013}.csv`] });
    for (const query of ['limit=1000', 'status=failed', 'job=job-7&status=failed', 'job=entries&param=region=east'])
      await call(`GET /api/executions?${query}`);
    for (const part of ['', '/logs', '/live']) await call(`GET /api/executions/:id${part}`, { names: [items[0]!.id] });

    const params = { file: `day-${round}`, region: 'north' };
    for (const verb of ['check', 'dry-run']) await call(`POST /api/jobs/entries/${verb}`, { body: { params } });
    await launch(params.file);
    for (const path of ['results', 'results/entries']) await call(`GET /api/${path}`);
    const [letter] = (await call('GET /api/dead-letters?job=entries')).items;
    for (const path of ['groups', 'export']) await call(`GET /api/dead-letters/${path}`);
    await call('GET /api/dead-letters/entries/:id', { names: [letter!.id] });
    await call('PUT /api/dead-letters/entries/:id', { names: [letter!.id], body: { message: 1 } });
    await call('POST /api/dead-letters/replay', { body: { job: 'entries', ids: [letter!.id] } });
    await call('POST /api/dead-letters/discard', { body: { job: 'entries', all: true } });
    await call('POST /api/jobs/:job/reset', { names: ['entries'] });
    await call('POST /api/jobs/entries/reset', { body: { params, confirm: true } });

    const resumed = await call('POST /api/executions/:id/resume', { names: [await launch(`broken-${round}`)] });
    await call('POST /api/executions/:id/abandon', { names: [await ended('entries', resumed.execution)] });
    await call('POST /api/jobs/nightly/backfill', { body: { from: `201${round}-01-01`, to: `201${round}-01-01` } });

    await call('POST /api/jobs/nightly/cancel');

    const running = (): Promise<Reply> =>
      call('GET /api/executions?job=orders-feed&status=running', { isTimed: false });
    let feed;
    while (!(feed = (await running()).items[0])) await setTimeout(20);
    await call('POST /api/executions/:id/stop', { names: [feed.id] });
    await call('POST /api/jobs/orders-feed/pause');
    await ended('orders-feed', feed.id);
    await call('POST /api/jobs/orders-feed/rewind', { body: { to: 1, confirm: true } });
    await call('POST /api/jobs/orders-feed/resume');
    await call('POST /api/prune');
  }
}
