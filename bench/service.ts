// What the service costs while nothing happens, and how soon it answers while much does.
import { deepStrictEqual } from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import Database from 'better-sqlite3';
import { checkQuery, writePayments } from './support/payments.ts';
import { projectFile } from './support/programs.ts';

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

  console.log(`\n${FLOWS} idle flows, each polling a SQLite table (target: under 2% of a core)`);
  for (const every of ['5s', '1s'])
    await withService(
      modules,
      join(folder, `idle-${every}.db`),
      { DATABASE_URL: `sqlite:${database}`, EVERY: every },
      async ({ pid }) => {
        // V8 is still compiling at first.
        await setTimeout(IDLE_SECONDS * 1000);
        const before = cpuSeconds(pid);
        await setTimeout(IDLE_SECONDS * 1000);
        const share = (100 * (cpuSeconds(pid) - before)) / IDLE_SECONDS;
        const memory = /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1];
        console.log(`  every ${every}: ${share.toFixed(2)}% of a core, ${Math.round(Number(memory) / 1000)} MB`);
      },
    );
}

async function benchBusy(folder: string): Promise<void> {
  const env = { INPUT: join(folder, 'payments.csv'), DATABASE_URL: `sqlite:${join(folder, 'payments.db')}` };
  const expected = writePayments(env.INPUT, ROWS);
  console.log(`\nThe service's replies while it loads ${ROWS.toLocaleString('en')} CSV rows into SQLite`);
  await withService(projectFile('bench/flows/load.js'), join(folder, 'busy.db'), env, async ({ url, logged }) => {
    const ask = async (path: string, init?: RequestInit): Promise<number> => {
      const startedAt = performance.now();
      const reply = await fetch(url + path, init);
      const text = await reply.text();
      if (!reply.ok) throw new Error(`${path} answered ${reply.status}: ${text}`);
      return performance.now() - startedAt;
    };
    const waits = new Map<string, number[]>([
      ['/readyz', []],
      ['/api/overview', []],
    ]);
    for (const path of waits.keys()) await ask(path);
    const ended = logged('durationMs');
    await ask('/api/jobs/load/launch', { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' });
    let summary: LogLine | undefined;
    while (!summary) {
      for (const [path, times] of waits) times.push(await ask(path));
      summary = await Promise.race([ended, setTimeout(20, undefined)]);
    }
    const db = new Database(join(folder, 'payments.db'));
    deepStrictEqual(db.prepare(checkQuery('length')).raw().get(), expected);
    db.close();
    console.log(`  the load took ${(Number(summary.durationMs) / 1000).toFixed(2)} s`);
    for (const [path, times] of waits) {
      const at = (share: number): string =>
        times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1]!.toFixed(0);
      console.log(
        `  ${path.padEnd(16)}median ${at(0.5)} ms, 95% ${at(0.95)} ms, longest ${at(1)} ms (${times.length} calls)`,
      );
    }
  });
}

type LogLine = Record<string, unknown>;

interface Running {
  pid: number;
  url: string;
  /** The next line of its log that has this field. */
  logged: (field: string) => Promise<LogLine>;
}

async function withService(
  path: string,
  store: string,
  env: Record<string, string>,
  use: (service: Running) => Promise<void>,
): Promise<void> {
  const child = spawn(process.execPath, [projectFile('dist/cli.js'), 'serve', path, '--store', store, '--port', '0'], {
    env: { ...process.env, ...env, MILLRACE_LOG_LEVEL: 'info' },
    stdio: ['ignore', 'inherit', 'pipe'],
  });
  const exited = once(child, 'close');
  const lines = createInterface({ input: child.stderr }).on('line', (line) => {
    if (!line.startsWith('{"level":30,')) console.error(line);
  });
  const logged = (field: string): Promise<LogLine> =>
    new Promise((resolve, reject) => {
      lines.on('line', (line) => line.includes(`"${field}":`) && resolve(JSON.parse(line) as LogLine));
      void exited.then(() => reject(new Error('the service has ended')));
    });
  try {
    await use({ pid: child.pid!, url: String((await logged('url')).url), logged });
  } finally {
    child.kill();
    await exited;
  }
}

/** Of all its threads, to the nanosecond. */
function cpuSeconds(pid: number): number {
  const times = readdirSync(`/proc/${pid}/task`).map((task) =>
    readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'),
  );
  return times.reduce((sum, text) => sum + Number.parseInt(text) / 1e9, 0);
}
