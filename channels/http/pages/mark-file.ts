import module from 'node:module';
import type Database from 'better-sqlite3';

/** A set of marks in a temporary file, which the system removes however the process ends. */
export class MarkFile {
  readonly #db: Database.Database;
  readonly #insert: Database.Statement<[number]>;
  readonly #find: Database.Statement<[number]>;

  constructor() {
    const Sqlite = module.createRequire(import.meta.url)('better-sqlite3') as typeof Database;
    // Nothing is ever committed or rolled back, so pages go to the file only when the cache is full.
    this.#db = new Sqlite('').exec('CREATE TABLE marks (mark REAL PRIMARY KEY) WITHOUT ROWID; BEGIN');
    this.#insert = this.#db.prepare('INSERT OR IGNORE INTO marks VALUES (?)');
    this.#find = this.#db.prepare<[number]>('SELECT 1 FROM marks WHERE mark = ?').pluck();
  }

  add(marks: Float64Array): void {
    for (const mark of marks) this.#insert.run(mark);
  }

  has(mark: number): boolean {
    return this.#find.get(mark) !== undefined;
  }

  close(): void {
    this.#db.close();
  }
}
