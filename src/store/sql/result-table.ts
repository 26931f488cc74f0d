import type { Database, Statement } from 'better-sqlite3';
import { decode } from '../../core/codec.ts';
import type { ResultsAppend, StoredResult } from '../../core/store.ts';
import { boundedRows } from '../bounded-rows.ts';

interface Result {
  sequence: number;
  value: string;
}

/** Capped collections. Each row knows how many bytes ever came before it, so the cap costs only what it removes. */
export class ResultTable {
  readonly #last: Statement<[string], { sequence: number; bytes: number }>;
  readonly #insert: Statement<[string, number, number, string]>;
  readonly #trim: Statement<[object]>;
  readonly #read: Statement<[string, number, number], Result>;

  constructor(db: Database) {
    this.#last = db.prepare(
      'SELECT sequence, bytes_before + octet_length(value) AS bytes FROM millrace_results WHERE name = ? ORDER BY sequence DESC LIMIT 1',
    );
    this.#insert = db.prepare('INSERT INTO millrace_results VALUES (?, ?, ?, ?)');
    this.#trim = db.prepare(
      `DELETE FROM millrace_results WHERE name = :name AND sequence < (
         SELECT sequence FROM millrace_results
         WHERE name = :name AND sequence > :sequence AND bytes_before >= :bytes ORDER BY sequence LIMIT 1
       )`,
    );
    this.#read = db.prepare(
      'SELECT sequence, value FROM millrace_results WHERE name = ? AND sequence > ? ORDER BY sequence LIMIT ?',
    );
  }

  append({ name, cap, values }: ResultsAppend): void {
    let { sequence, bytes } = this.#last.get(name) ?? { sequence: 0, bytes: 0 };
    for (const value of values) {
      this.#insert.run(name, ++sequence, bytes, value);
      bytes += Buffer.byteLength(value);
    }
    this.#trim.run({ name, sequence: sequence - cap.max, bytes: bytes - cap.maxBytes });
  }

  read(name: string, after: number, limit: number): StoredResult[] {
    return boundedRows(this.#read.iterate(name, after, limit)).map(({ sequence, value }) => ({
      sequence,
      value: decode(value),
    }));
  }
}
