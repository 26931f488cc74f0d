import type { Database, Statement } from 'better-sqlite3';
import type { Commit, Entry, KeyRange } from '../../core/store.ts';
import { boundedRows } from '../bounded-rows.ts';

export class StateTable {
  readonly #get: Statement<[string], string>;
  readonly #scan: Statement<[string, string, number], Entry>;
  readonly #scanKeys: Statement<[string, string, number], string>;
  readonly #put: Statement<[string, string]>;
  readonly #delete: Statement<[string]>;
  readonly #getAll: (keys: readonly string[]) => (string | undefined)[];

  constructor(db: Database) {
    this.#get = db.prepare<[string], string>('SELECT value FROM millrace_state WHERE key = ?').pluck();
    this.#scan = db.prepare('SELECT key, value FROM millrace_state WHERE key >= ? AND key < ? ORDER BY key LIMIT ?');
    this.#scanKeys = db
      .prepare<[string, string, number], string>(
        'SELECT key FROM millrace_state WHERE key >= ? AND key < ? ORDER BY key LIMIT ?',
      )
      .pluck();
    this.#put = db.prepare(
      'INSERT INTO millrace_state VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value',
    );
    this.#delete = db.prepare('DELETE FROM millrace_state WHERE key = ?');
    this.#getAll = db.transaction((keys: readonly string[]) => keys.map((key) => this.#get.get(key)));
  }

  get(keys: readonly string[]): (string | undefined)[] {
    return keys.length === 1 ? [this.#get.get(keys[0]!)] : this.#getAll(keys);
  }

  scan({ from, to }: KeyRange, limit: number): Entry[] {
    return boundedRows(this.#scan.iterate(from, to, limit));
  }

  scanKeys({ from, to }: KeyRange, limit: number): string[] {
    return this.#scanKeys.all(from, to, limit);
  }

  apply(changes: Commit['changes']): void {
    for (const [key, value] of changes) {
      if (value === undefined) this.#delete.run(key);
      else this.#put.run(key, value);
    }
  }
}
