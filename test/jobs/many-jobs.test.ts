import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import { poll, read } from 'millrace';
import { sql } from 'millrace/channels';
import { expect, test } from 'vitest';
import { listSink, listSource, range, run, start, testStore } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';

test('a job that has ended leaves nothing of itself in memory', async () => {
  const script = folder().write(
    'jobs.js',
    `import { setImmediate } from 'node:timers/promises';
     import { job, openStore, read, results, runJob } from 'millrace';
     import { memorySource } from 'millrace/testing';
     const store = await openStore('memory:');
     const sources = [];
     const build = () => {
       const source = memorySource([1]);
       sources.push(new WeakRef(source));
       return read(source).transform(async (n) => n).write(results('kept'));
     };
     const small = job({ name: 'small', identity: 'run', build });
     for (let count = 0; count < 50; count++) await runJob(small, { store });
     for (let round = 0; round < 3; round++) gc(await setImmediate());
     console.log(sources.slice(0, 45).filter((source) => source.deref()).length);`,
  );
  expect((await promisify(execFile)(process.execPath, ['--expose-gc', script])).stdout).toBe('0\n');
});

test('idle flows on one store share one renewal, and one look for requests to stop', async () => {
  const store = await testStore();
  const [renewals, looks]: unknown[][] = [[], []];
  const counting = {
    ...store,
    lanes: { ...store.lanes, renew: (fences, ttl) => (renewals.push(fences.length), store.lanes.renew(fences, ttl)) },
    records: { ...store.records, get: (key) => (looks.push(key), store.records.get(key)) },
  };
  const idle = () => poll(listSource([]), { every: '1h' }).write(listSink());
  await Promise.all(range(20).map((n) => start(idle, { store: counting, definition: { name: `idle-${n}` } }).started));
  const startedAt = performance.now();
  looks.length = 0;
  await expect.poll(() => renewals.at(-1)).toBe(40);
  expect(looks.length).toBeLessThanOrEqual((performance.now() - startedAt) / 500 + 1);
});

test('a database with keepOpen serves the next job, sees a changed table, and closes when it has been idle', async () => {
  const data = folder().path('data.db');
  exec(data, 'PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER)');
  const load = (row, keepOpen) =>
    run(() => read(listSource([row])).write(sql(`sqlite:${data}`, { keepOpen }).table('t')));
  await load({ id: 1 }, undefined);
  expect(existsSync(`${data}-wal`)).toBe(false);
  await load({ id: 2 }, '1m');
  expect(existsSync(`${data}-wal`)).toBe(true);
  exec(data, 'ALTER TABLE t ADD memo TEXT');
  expect(await load({ id: 3, memo: 'new' }, '10ms')).toMatchObject({ status: 'completed' });
  await expect.poll(() => existsSync(`${data}-wal`)).toBe(false);
  expect(query(data, 'SELECT * FROM t')).toEqual([
    [1, null],
    [2, null],
    [3, 'new'],
  ]);
});
