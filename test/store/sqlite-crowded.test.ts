import { execFile } from 'node:child_process';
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
     process.on('worker', (worker) => worker.on('message', () => --answers === 0 && process.kill(process.pid, 'SIGKILL')));
     const store = await openStore(${JSON.stringify(store)});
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
  for (const answers of [7, 20]) await expect(launch(answers)).rejects.toMatchObject({ signal: 'SIGKILL' });
  // It never closes its store, and ends all the same.
  const jobs = Number((await launch(0)).stdout);
  expect(jobs).toBeGreaterThan(32);
  expect(query(path('data.db'), 'SELECT id FROM t ORDER BY id').flat()).toEqual(range(jobs, 0));
});
