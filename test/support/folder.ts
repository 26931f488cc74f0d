import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'better-sqlite3';
import { onTestFinished } from 'vitest';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** A folder for one test, in which flow modules can import the package. */
export function folder() {
  const base = mkdtempSync(join(tmpdir(), 'millrace-test-'));
  onTestFinished(() => rmSync(base, { recursive: true, force: true }));
  mkdirSync(join(base, 'node_modules'));
  symlinkSync(root, join(base, 'node_modules', 'millrace'), 'junction');
  writeFileSync(join(base, 'package.json'), '{ "type": "module" }');
  const path = (name = '') => join(base, name);
  return {
    path,
    store: path('.millrace/store.db'),
    write: (name, content) => {
      writeFileSync(path(name), content);
      return path(name);
    },
  };
}

export function query(path, text): unknown[][] {
  const db = new Database(path, { fileMustExist: true });
  try {
    return db.prepare<[], unknown[]>(text).raw().all();
  } finally {
    db.close();
  }
}

export function exec(path, text) {
  new Database(path).exec(text).close();
}
