import { decode, encode } from 'millrace/kit';
import type { Database } from '../database.ts';
import type { Session } from '../dialect.ts';
import { ensureTable } from '../own-table.ts';
import { q, type Statement } from '../statement.ts';

/** In characters. It keeps a statement well below what a MySQL server takes. */
const PART_SIZE = 500_000;

/** Staged messages as they came, in their order. It doesn't depend on the target's columns, which a user may mend. */
export class StageLog {
  readonly #database: Database;
  readonly #name: string;
  readonly #table: Statement;
  /** Parts that were rolled back leave gaps. */
  #lastPart = 0;

  constructor(database: Database, name: string) {
    this.#database = database;
    this.#name = name;
    this.#table = database.nameOf(name).sql;
  }

  async open(): Promise<void> {
    const { bigint, text } = this.#database.dialect.types;
    const definitions = `part ${bigint} NOT NULL PRIMARY KEY, messages ${text} NOT NULL`;
    await ensureTable(this.#database, this.#name, definitions, 'in which rows wait until all can be published');
    const { rows } = await this.#database.read(q`SELECT max(part) FROM ${this.#table}`);
    this.#lastPart = Number(rows[0]![0]);
  }

  get isEmpty(): boolean {
    return this.#lastPart === 0;
  }

  clear(session: Session): void {
    session.send(q`DELETE FROM ${this.#table}`);
  }

  append(session: Session, messages: readonly unknown[]): void {
    const text = encode(messages);
    if (text.length <= PART_SIZE || messages.length === 1)
      return session.send(q`INSERT INTO ${this.#table} VALUES (${++this.#lastPart}, ${text})`);
    const step = Math.ceil(messages.length / Math.ceil((2 * text.length) / PART_SIZE));
    for (let start = 0; start < messages.length; start += step)
      this.append(session, messages.slice(start, start + step));
  }

  async *read(session: Session): AsyncGenerator<unknown[]> {
    for (let after: unknown = 0; ;) {
      const { rows } = await session.read(
        q`SELECT part, messages FROM ${this.#table} WHERE part > ${after} ORDER BY part LIMIT 4`,
      );
      if (rows.length === 0) return;
      for (const [, text] of rows) yield decode(text as string) as unknown[];
      after = rows.at(-1)![0];
    }
  }
}
