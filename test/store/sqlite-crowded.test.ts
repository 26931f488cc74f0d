import { execFile } from 'node:child_process';
import { open } from 'node:fs/promises';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { range, testStore } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';
import { storeConformance } from './conformance.ts';

/** A store that so many write to, until the test ends, that its thread makes the transactions. */
async function crowdedStore() {
  const store = await testStore(folder().store);
  let isOver = false;
  const isOnThread = new Promise((resolve) =>
    process.once('worker', (worker) => worker.once('message', () => worker.once('message', resolve))),
  );
  const crowd = range(8).map(async () => {
    // oxlint-disable-next-line no-unmodified-loop-condition
    while (!isOver) await store.lanes.release({ name: 'nobody', token: 1 }).catch(() => (isOver = true));
  });
  onTestFinished(async () => {
    isOver = true;
    await Promise.all(crowd);
  });
  await isOnThread;
  return store;
}

describe('while its thread writes', () => {
  storeConformance(crowdedStore);
});

test('the log starts anew again and again while the thread writes and checkpoints', async () => {
  const store = await crowdedStore();
  const fence = { name: 'lane', token: (await store.lanes.acquire('lane', '{}', 60_000))! };
  const value = 'x'.repeat(12_000);
  const log = await open(`${store.location}-wal`);
  onTestFinished(() => log.close());
  // The salt rises with each restart: https://www.sqlite.org/fileformat2.html#wal_reset
  const salt = async () => (await log.read(Buffer.alloc(4), 0, 4, 16)).buffer.readUInt32BE();
  let rows = 0;
  for (const salts = new Set(); salts.add(await salt()).size < 4;)
    await Promise.all(range(16).map(() => store.lanes.commit(fence, { changes: [[`row/${rows++}`, value]] })));
  expect(query(store.location, 'SELECT count(*) FROM millrace_state')).toEqual([[rows]]);
  expect(query(store.location, 'PRAGMA integrity_check')).toEqual([['ok']]);
});

test('many jobs at once, killed while the thread writes, go on and write each row once', async () => {
  const { path, write, store } = folder();
  exec(path('data.db'), 'PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER)');
  // Each launch goes on past the jobs that the last has begun, until its thread has answered so many times.
  const script = write(
    'jobs.js',
    `import { existsSync, writeFileSync } from 'node:fs';
     import { job, openStore, read, runJob } from 'millrace';
     import { jsonl, sql } from 'millrace/channels';
     let answers = Number(process.argv[2]);
     const store = await openStore(${JSON.stringify(store)});
     let thread;
     process.on('worker', (worker) => (thread = worker));
     while (!thread) await Promise.all(Array.from({ length: 64 }, () => store.lanes.release({ name: 'nobody', token: 1 })));
     thread.on('message', () => --answers === 0 && process.kill(process.pid, 'SIGKILL'));
     const small = (id) => job({ name: 'small-' + id, build: () => read(jsonl(id + '.jsonl')).write(sql('sqlite:data.db').table('t')) });
     let next = 0;
     async function work() {
       for (let id = next++; answers > 0 || existsSync(id + '.jsonl'); id = next++) {
         if (!existsSync(id + '.jsonl')) writeFileSync(id + '.jsonl', JSON.stringify({ id }));
         await runJob(small(id), { store });
       }
     }
     await Promise.all(Array.from({ length: 32 }, work));
     console.log(next - 32);`,
  );
  const launch = (answers) => promisify(execFile)(process.execPath, [script, String(answers)], { cwd: path() });
  for (const answers of [10, 50, 100]) await expect(launch(answers)).rejects.toMatchObject({ signal: 'SIGKILL' });
  // It never closes its store, and ends all the same.
  const jobs = Number((await launch(0)).stdout);
  expect(jobs).toBeGreaterThan(32);
  expect(query(path('data.db'), 'SELECT id FROM t ORDER BY id').flat()).toEqual(range(jobs, 0));
});
