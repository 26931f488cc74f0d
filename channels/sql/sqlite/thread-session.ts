import { FatalError } from 'millrace';
import type { Batch, Result, Session } from '../dialect.ts';
import type { Statement } from '../statement.ts';
import type { Table } from '../table.ts';
import type { CommitThread } from './commit-thread.ts';
import { insertsOf } from './inserts.ts';
import { type PackedValues, unpackRows } from './packed-values.ts';
import { BEGIN, COMMIT } from './session.ts';

/** One bulk transaction on the commit thread, which runs each batch while the next is being made. */
export class ThreadSession implements Session {
  readonly release: () => void;
  readonly #thread: CommitThread;
  readonly #rows: unknown[];
  readonly #sent: { packed: PackedValues; fields: Batch['fields'] }[] = [];
  /** How many of the rows have been sent just as they are. */
  #exactRows = 0;

  constructor(thread: CommitThread, rows: unknown[], onRelease: () => void) {
    this.#thread = thread;
    this.#rows = rows;
    this.release = onRelease;
  }

  begin(): void {
    this.send(BEGIN);
  }

  send(statement: Statement): void {
    this.#thread.send(statement);
  }

  insert(table: Table, batch: Batch, onConflict?: Statement): void {
    const { fields, count } = batch;
    for (const [sql, lists] of insertsOf(table, batch, onConflict))
      this.#sent.push({ packed: this.#thread.sendLists(sql, lists), fields });
    if (fields) this.#exactRows += count;
  }

  run(statements: readonly Statement[]): Promise<number[]> {
    return this.#thread.ask({ run: statements.map((statement) => [String(statement), statement.values]) });
  }

  read(): Promise<Result> {
    throw new FatalError('a bulk transaction only writes');
  }

  /**
   * Rows that outlive the parsing of the next chunk cost the garbage collector a sixth of a bulk load's time. So where
   * the packed values say all about them, they are let go of, and made again only if the transaction fails.
   */
  async commit(): Promise<void> {
    const rows = this.#rows;
    const letsGo = this.#exactRows === rows.length;
    if (letsGo) rows.length = 0;
    try {
      await this.run([COMMIT]);
      this.#thread.spares = this.#sent.map(({ packed }) => packed);
    } catch (error) {
      if (letsGo)
        for (const { packed, fields } of this.#sent) for (const row of unpackRows(packed, fields!)) rows.push(row);
      throw error;
    }
  }

  async rollback(): Promise<void> {
    await this.#thread.ask('rollback');
  }
}
