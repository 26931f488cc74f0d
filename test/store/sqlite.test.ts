import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { openStore } from 'millrace';
import { describe, expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { testStore } from '../support/flows.ts';
import { exec, folder } from '../support/folder.ts';
import { storeConformance } from './conformance.ts';

describe('in a file', () => {
  storeConformance(() => testStore(`sqlite:${folder().store}`));
});
describe('in memory', () => {
  storeConformance(() => testStore('memory:'));
});

test('a store of a newer format is refused and left as it is', async () => {
  const { store } = folder();
  await (await openStore(store)).close();
  exec(store, 'UPDATE millrace_format SET version = 2');
  const before = readFileSync(store);
  await expect(openStore(store)).rejects.toThrow('has format version 2, but this Millrace reads only up to version 1');
  expect(readFileSync(store).equals(before)).toBe(true);
});

test('a job on SQLite does not load the MongoDB driver', async () => {
  const { path, write } = folder();
  write('in.jsonl', '1');
  write(
    'flow.js',
    `import { createRequire } from 'node:module';
     import { job, read, results } from 'millrace';
     import { jsonl } from 'millrace/channels';
     process.on('exit', () => console.log(Object.keys(createRequire(import.meta.url).cache).join()));
     export default job({ name: 'copy', build: () => read(jsonl('in.jsonl')).write(results('kept')) });`,
  );
  const { code, stdout } = await cli(['run', 'flow.js'], { cwd: path() });
  expect([code, /node_modules.better-sqlite3/.test(stdout), /node_modules.(?:mongodb|bson)/.test(stdout)]).toEqual([
    0,
    true,
    false,
  ]);
});

test('what is no store is refused by name, with no password', async () => {
  const notes = folder().write('notes.txt', 'These are notes, and no database.');
  await expect(openStore(notes)).rejects.toThrow(`the store ${notes} can't be opened: file is not a database`);
  await expect(openStore('memory:', { results: 'results.db' })).rejects.toThrow('results must be at a mongodb://');
  await expect(openStore('redis://me:hunter2@localhost')).rejects.toThrow("but it is 'redis://me:***@localhost'");
});

test('a transaction in this process, as of a sink in the same file, can end while the store waits for it', async () => {
  const { store: path } = folder();
  const store = await testStore(path);
  const other = new Database(path).exec('BEGIN IMMEDIATE');
  const ended = setTimeout(20).then(() => other.exec('COMMIT').close());
  expect(await store.lanes.acquire('lane', 'holder', 1000)).toBeDefined();
  await ended;
});
