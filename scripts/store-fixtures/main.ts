// `npm run fixtures`: writes the dumps in test/store/format-1, from a process that is killed at work on each kind of store.
// Once a format has been released, its dumps must never change.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { homedir, hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'better-sqlite3';
import { thisProcess } from '../../src/engine/holder.ts';
import { Server } from '../servers/server.ts';
import { dump, FOLDER, type StoreKind, withMongo, withPostgres } from './dumps.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));
const fixtures = join(root, 'test/store/format-1');

/** The killed process's leases would outlast it by some seconds, and by years on a machine whose clock is behind. */
const EXPIRE = 'UPDATE millrace_lanes SET expires_at = 0';
const expireLeases: Record<StoreKind, (url: string) => unknown> = {
  sqlite: (path) => new Database(path).exec(EXPIRE).close(),
  postgres: (url) => withPostgres(url, (client) => client.query(EXPIRE)),
  mongodb: (url) =>
    withMongo(url, (db) => db.collection('millrace_leases').updateMany({}, { $set: { expiresAt: new Date(0) } })),
};

for (const kind of ['sqlite', 'postgres', 'mongodb'] as const) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'millrace-fixture-')));
  const server = kind === 'sqlite' ? undefined : await Server.start(kind);
  try {
    const url = server?.url ?? join(folder, 'store.db');
    await leaveWork(folder, url);
    await expireLeases[kind](url);
    save(`${kind}.store.jsonl`, await dump(kind, url), folder);
    save(`${kind}.shop.jsonl`, await dump('sqlite', join(folder, 'shop.db')), folder);
  } finally {
    await server?.remove();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function leaveWork(folder: string, url: string): Promise<void> {
  cpSync(join(fixtures, 'project'), folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(root, join(folder, 'node_modules/millrace'));
  // Loaded first in each thread, so that leases name no real host.
  writeFileSync(join(folder, 'host.cjs'), "require('node:os').hostname = () => 'fixture.invalid';");
  const child = spawn(join(root, 'node_modules/.bin/jiti'), [join(root, 'scripts/store-fixtures/leave-work.ts'), url], {
    cwd: folder,
    env: { ...process.env, BEFORE_KILL: '1', MILLRACE_RESULTS: '', NODE_OPTIONS: '--require ./host.cjs' },
    stdio: 'inherit',
  });
  assert.deepEqual(await once(child, 'exit'), [null, 'SIGKILL']);
}

/** Takes out what tells of this machine. A stack trace names the checkout, and a lease the boot. */
function save(name: string, text: string, folder: string): void {
  const { space } = thisProcess();
  const moved = text.replaceAll(folder, FOLDER).replaceAll(root, `${FOLDER}/node_modules/millrace/`);
  const cleaned = space === undefined ? moved : moved.replaceAll(space, 'another boot');
  for (const path of [tmpdir(), homedir()]) assert.ok(!cleaned.includes(`${path}/`), `${name} has a path in ${path}`);
  assert.ok(!cleaned.split(/[^\w.-]/).includes(hostname()), `${name} has this host's name`);
  writeFileSync(join(fixtures, name), cleaned);
  console.log(`${name}: ${cleaned.length} characters`);
}
