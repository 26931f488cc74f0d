// What the service costs while nothing happens, and how soon it answers while much does.
import { deepStrictEqual, strictEqual } from 'node:assert';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import Database from 'better-sqlite3';
import { checkQuery, writePayments } from './support/payments.ts';
import { projectFile } from './support/programs.ts';
import { withService } from './support/service.ts';

const FLOWS = 100;
const ROWS = 2e6;
const IDLE_SECONDS = Number(process.env.BENCH_SECONDS ?? 30);

export async function benchService(folder: string): Promise<void> {
  await benchIdle(folder);
  await benchBusy(folder);
}

async function benchIdle(folder: string): Promise<void> {
  const database = join(folder, 'shop.db');
  const modules = join(folder, 'idle');
  const flow = pathToFileURL(projectFile('bench/flows/idle.js')).href;
  mkdirSync(modules);
  const db = new Database(database);
  db.pragma('journal_mode = WAL');
  for (let index = 0; index < FLOWS; index++) {
    db.exec(`CREATE TABLE orders_${index} (id INTEGER PRIMARY KEY); INSERT INTO orders_${index} VALUES (1)`);
    writeFileSync(join(modules, `${index}.mjs`), `import { idle } from '${flow}'; export default idle(${index});`);
  }
  db.close();

  console.log(`\n${FLOWS} idle flows, each polling a SQLite table every second (target: under 2% of a core)`);
  const env = { DATABASE_URL: `sqlite:${database}` };
  await withService(serving(modules, join(folder, 'idle.db')), env, async (service) => {
    // V8 is still compiling at first.
    await setTimeout(IDLE_SECONDS * 1000);
    const before = cpuSeconds(service.pid);
    await setTimeout(IDLE_SECONDS * 1000);
    const share = (100 * (cpuSeconds(service.pid) - before)) / IDLE_SECONDS;
    const { jobs } = await call<{ jobs: { state: string }[] }>(new URL('/api/overview', service.url));
    strictEqual(jobs.filter(({ state }) => state === 'running').length, FLOWS);
    console.log(`  ${share.toFixed(2)}% of a core, peak ${Math.round(service.megabytes())} MB`);
  });
}

async function benchBusy(folder: string): Promise<void> {
  const env = { INPUT: join(folder, 'payments.csv'), DATABASE_URL: `sqlite:${join(folder, 'payments.db')}` };
  const expected = writePayments(env.INPUT, ROWS);
  const waits = new Map(['/readyz', '/api/overview'].map((path) => [path, [] as number[]]));
  const seconds = await withService(
    serving(projectFile('bench/flows/load.js'), join(folder, 'busy.db')),
    env,
    async ({ url }) => {
      while (!(await fetch(new URL('/readyz', url))).ok) await setTimeout(10);
      for (const path of waits.keys()) await call(new URL(path, url));
      const startedAt = performance.now();
      await call(new URL('/api/jobs/load/launch', url), {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: '{}',
      });
      for (let reply: { running?: unknown[] } = {}; reply.running?.length !== 0; await setTimeout(20)) {
        for (const [path, times] of waits) {
          const askedAt = performance.now();
          reply = await call(new URL(path, url));
          times.push(performance.now() - askedAt);
        }
      }
      return (performance.now() - startedAt) / 1000;
    },
  );
  const db = new Database(join(folder, 'payments.db'));
  deepStrictEqual(db.prepare(checkQuery('length')).raw().get(), expected);
  db.close();

  console.log(
    `\nThe service's replies while it loads ${ROWS.toLocaleString('en')} CSV rows into SQLite, in ${seconds.toFixed(2)} s`,
  );
  for (const [path, times] of waits) {
    const at = (share: number): string =>
      times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1]!.toFixed(0);
    console.log(
      `  ${path.padEnd(16)}median ${at(0.5)} ms, 95% ${at(0.95)} ms, longest ${at(1)} ms (${times.length} calls)`,
    );
  }
}

async function call<Reply>(url: URL, init?: RequestInit): Promise<Reply> {
  const reply = await fetch(url, init);
  if (!reply.ok) throw new Error(`${url.pathname} answered ${reply.status}: ${await reply.text()}`);
  return (await reply.json()) as Reply;
}

function serving(path: string, store: string): string[] {
  return [projectFile('dist/cli.js'), 'serve', path, '--store', store, '--port', '0', '--trust-local'];
}

/** Of all its threads, to the nanosecond. */
function cpuSeconds(pid: number): number {
  const times = readdirSync(`/proc/${pid}/task`).map((task) =>
    readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'),
  );
  return times.reduce((sum, text) => sum + Number.parseInt(text) / 1e9, 0);
}
