import { equal } from 'node:assert';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { isInstalled } from '../scripts/servers/recipes.ts';
import { reportOf, ROWS, TABLE, writeInput } from './small-jobs.ts';
import { compete, type Contender } from './support/contest.ts';
import { withThrowaway } from './support/databases.ts';
import { writeOrders } from './support/orders.ts';
import { writePayments } from './support/payments.ts';
import { type Finished, projectFile, timeNode } from './support/programs.ts';

const MESSAGES = 500_000;
const JOBS = 500;

type Env = Record<string, string>;

/** Runs a program, with the store added to its environment. */
type Run = (args: string[], env: Env) => Promise<Finished>;

/** The same work on each store, each time on a new one. */
function onEachStore(work: (run: Run) => Contender): Record<string, Contender> {
  const on = (store: string): Contender => work((args, env) => timeNode(args, { ...env, MILLRACE_STORE: store }));
  const onServer =
    (kind: 'postgres' | 'mongodb'): Contender =>
    async (folder) => {
      let finished: Finished | undefined;
      await withThrowaway(kind, async ({ url }) => void (finished = await on(url)(folder)));
      return finished!;
    };
  return {
    SQLite: (folder) => on(join(folder, 'store.db'))(folder),
    PostgreSQL: onServer('postgres'),
    ...(isInstalled('mongodb') && { MongoDB: onServer('mongodb') }),
  };
}

const flow = (name: string): string[] => [projectFile('dist/cli.js'), 'run', projectFile(`bench/flows/${name}.js`)];

/** Has the work write into a SQLite file, so that only the store differs, and counts the table's rows. */
function into(table: string, rows: number, work: (env: Env) => Promise<Finished>): Contender {
  return async (folder) => {
    const db = new Database(join(folder, 'data.db')).exec(`PRAGMA journal_mode = WAL; ${TABLE}`);
    const finished = await work({ DATABASE_URL: `sqlite:${db.name}` });
    equal(db.prepare(`SELECT count(*) FROM ${table}`).pluck().get(), rows);
    db.close();
    return finished;
  };
}

export async function benchStores(base: string): Promise<void> {
  const race = (title: string, count: number, work: (run: Run) => Contender): Promise<void> =>
    compete(base, { title, count, rounds: 3, contenders: onEachStore(work) });

  const files = join(base, 'input');
  writeInput(files, 2 * JOBS);
  for (const atOnce of ['1', '16']) {
    const settings = { INPUT: files, KEEP_OPEN: '100ms', WARM_UP: `${JOBS}`, JOBS: `${JOBS}`, AT_ONCE: atOnce };
    await race(`Jobs of ${ROWS} rows, ${atOnce} at a time`, JOBS, (run) =>
      into('entries', 2 * JOBS * ROWS, async (env) => {
        const finished = await run([projectFile('bench/flows/small-jobs.js')], { ...env, ...settings });
        return { ...finished, ...reportOf(finished) };
      }),
    );
  }

  const INPUT = join(base, 'payments.csv');
  writePayments(INPUT, MESSAGES);
  await race('A load into a table', MESSAGES, (run) =>
    into('payments', MESSAGES, (env) => run(flow('load'), { ...env, INPUT })),
  );

  const eachOnce = writeOrders(base, MESSAGES);
  await race('A durable queue', MESSAGES, (run) => eachOnce((_, env) => run(flow('queue'), env)));
  await race('Open keyed groups', MESSAGES, (run) =>
    eachOnce((_, env) => run(flow('held'), { ...env, CASE: 'keyed-groups', COUNT: `${MESSAGES}` })),
  );
}
