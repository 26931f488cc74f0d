import { deepStrictEqual } from 'node:assert';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { compete, type Contender } from './support/contest.ts';
import { checkQuery, timeSqliteImport, writePayments } from './support/payments.ts';
import { type Finished, timeFlow, timeLibraryLoad, timeNode } from './support/programs.ts';

/** The table that Millrace creates from the flow's columns. */
const TABLE =
  'CREATE TABLE payments (id INTEGER, booked_on TEXT, account TEXT, amount TEXT, quantity INTEGER, memo TEXT)';

function loaders(base: string, count: number): Record<'sqlite3' | 'commandLine' | 'library', Contender> {
  const input = join(base, 'payments.csv');
  const expected = writePayments(input, count);
  const envOf = (database: string): Record<string, string> => ({ INPUT: input, DATABASE_URL: `sqlite:${database}` });

  function checked(load: (folder: string, database: string) => Promise<Finished>): Contender {
    return async (folder) => {
      const database = join(folder, 'payments.db');
      const finished = await load(folder, database);
      const db = new Database(database);
      deepStrictEqual(db.prepare(checkQuery('length')).raw().get(), expected);
      db.close();
      return finished;
    };
  }

  return {
    sqlite3: checked((_folder, database) => timeSqliteImport(database, input, TABLE)),
    commandLine: checked((folder, database) => timeFlow('bench/flows/load.js', folder, envOf(database))),
    library: checked((folder, database) => timeLibraryLoad(folder, envOf(database))),
  };
}

export async function benchLoad(base: string): Promise<void> {
  const { sqlite3, commandLine, library } = loaders(base, 1e6);
  const contenders = {
    'sqlite3 .import': sqlite3,
    'Millrace, command line': commandLine,
    'Millrace, library': library,
  };
  await compete(base, { title: 'A million CSV rows into SQLite', count: 1e6, rounds: 9, contenders });
}

export async function benchSmallSqlite(base: string): Promise<void> {
  const { commandLine, library } = loaders(base, 5);
  const contenders = {
    'Node, doing nothing': () => timeNode(['--eval', '']),
    'Millrace, command line': commandLine,
    'Millrace, library': library,
  };
  await compete(base, { title: 'Five CSV rows into SQLite', count: 5, rounds: 9, contenders });
}

export async function benchMemory(base: string): Promise<void> {
  const { sqlite3, commandLine } = loaders(base, 1e7);
  const contenders = { 'sqlite3 .import': sqlite3, 'Millrace, command line': commandLine };
  await compete(base, { title: 'Ten million CSV rows into SQLite', count: 1e7, rounds: 3, contenders });
}
