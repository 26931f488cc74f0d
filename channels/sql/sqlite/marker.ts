import { existsSync } from 'node:fs';
import { RunningElsewhereError } from 'millrace';
import { Connection } from './connection.ts';
import { fold, TableInfo } from './table-info.ts';
import type { Step } from './transaction.ts';

const TABLE = 'millrace_markers';

/** A lane's row in the user's database, which commits with its rows and so tells how many commits arrived. */
export class Marker {
  /** The sequence when the token was raised. */
  readonly found: number;
  readonly #key: { lane: string; target: string; token: number };

  /** Raises the token. Call it in a transaction. */
  constructor({ db }: Connection, table: string, lane: string, token: number) {
    this.#key = { lane, target: fold(table), token };
    db.exec(
      `CREATE TABLE IF NOT EXISTS ${TABLE} (lane TEXT NOT NULL, target TEXT NOT NULL, token INTEGER NOT NULL, sequence INTEGER NOT NULL, PRIMARY KEY (lane, target))`,
    );
    const raise = db.prepare<[object], number>(
      `INSERT INTO ${TABLE} VALUES (:lane, :target, :token, 0) ON CONFLICT DO UPDATE SET token = :token WHERE token <= :token RETURNING sequence`,
    );
    const [found] = raise.pluck().all(this.#key);
    if (found === undefined) throw fenced(table);
    this.found = found;
  }

  /** The step that goes in the rows' transaction. It matches nothing if another writer has come since. */
  advance(sequence: number): Step {
    const { lane, target, token } = this.#key;
    const sql = `UPDATE ${TABLE} SET sequence = ? WHERE lane = ? AND target = ? AND token = ? AND sequence = ?`;
    return { sql, runs: [[sequence, lane, target, token, sequence - 1]], mustMatch: true, fields: [] };
  }
}

/** A table that was dropped took its commits with it, whatever its marker says. */
export async function readMarker(path: string, table: string, lane: string): Promise<number> {
  if (!existsSync(path)) return 0;
  return Connection.open(path, false, (connection) => {
    const exists = TableInfo.find(connection, TABLE) && TableInfo.find(connection, table);
    const query = `SELECT sequence FROM ${TABLE} WHERE lane = ? AND target = ?`;
    const sequence = exists && connection.db.prepare<[string, string], number>(query).pluck().get(lane, fold(table));
    connection.close();
    return sequence ?? 0;
  });
}

/** Forgets the commits to a table that is no longer there. Call it in a transaction. */
export function forgetMarkers(connection: Connection, table: string): void {
  if (TableInfo.find(connection, TABLE))
    connection.db.prepare(`UPDATE ${TABLE} SET sequence = 0 WHERE target = ?`).run(fold(table));
}

export function fenced(table: string): RunningElsewhereError {
  return new RunningElsewhereError(`another process has taken over writing this job's rows to ${table}`);
}
