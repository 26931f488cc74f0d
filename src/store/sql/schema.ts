import type { Database } from 'better-sqlite3';
import { checkFormat, FORMAT_VERSION } from '../format.ts';

const TABLES = `
  CREATE TABLE millrace_format (version INTEGER NOT NULL);
  INSERT INTO millrace_format VALUES (${FORMAT_VERSION});
  CREATE TABLE millrace_lanes (
    name TEXT PRIMARY KEY, token INTEGER NOT NULL, holder TEXT, expires_at INTEGER NOT NULL
  ) WITHOUT ROWID;
  CREATE TABLE millrace_state (key TEXT PRIMARY KEY, value TEXT NOT NULL);
  CREATE TABLE millrace_records (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires_at INTEGER NOT NULL);
  CREATE INDEX millrace_records_by_expiry ON millrace_records (expires_at);
  CREATE TABLE millrace_results (
    name TEXT NOT NULL, sequence INTEGER NOT NULL, bytes_before INTEGER NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (name, sequence)
  );
`;

/** Creates the tables in a new store. One of a newer format is refused before anything is written to it. */
export function prepareSchema(db: Database): void {
  const isNew = (): boolean => !db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'millrace_format'").get();
  if (isNew()) {
    db.pragma('journal_mode = WAL');
    db.transaction(() => isNew() && db.exec(TABLES)).immediate();
  }
  checkFormat(db.prepare('SELECT version FROM millrace_format').pluck().get(), `the store ${db.name}`);
}
