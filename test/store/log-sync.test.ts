import fs from 'node:fs';
import Database from 'better-sqlite3';
import { expect, test, vi } from 'vitest';
import { SqliteLogSync } from '../../src/store/sql/log-sync.ts';
import { folder } from '../support/folder.ts';

vi.mock('node:fs', async (original) => {
  const real = await original<typeof fs>();
  const fdatasync = vi.fn<(fd: number, done: fs.NoParamCallback) => void>(real.fdatasync);
  return { ...real, fdatasync, default: { ...real, fdatasync } };
});

test('after a sync has failed, no later transaction is called durable', async () => {
  const db = new Database(folder().path('a.db'));
  db.exec('PRAGMA journal_mode = WAL; CREATE TABLE t (n)');
  const log = new SqliteLogSync(db);
  await log.synced();
  vi.mocked(fs.fdatasync).mockImplementationOnce((_, done) => done(new Error('EIO')));
  await expect(log.synced()).rejects.toThrow('EIO');
  db.exec('INSERT INTO t VALUES (1)');
  await expect(log.synced()).rejects.toThrow('EIO');
  await log.close();
  db.close();
});
