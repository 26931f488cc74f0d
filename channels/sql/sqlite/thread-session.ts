import { FatalError } from 'millrace';
import type { Batch, Result, Session } from '../dialect.ts';
import { SentRows } from '../sent-rows.ts';
import type { Statement } from '../statement.ts';
import type { Table } from '../table.ts';
import type { CommitThread } from './commit-thread.ts';
import { insertsOf } from './inserts.ts';
import { type PackedValues, unpackValues } from './packed-values.ts';
import { BEGIN, COMMIT } from './session.ts';

/** One bulk transaction on the commit thread, which runs each batch while the next is being made. */
export class ThreadSession implements Session {
  readonly release: () => void;
  readonly #thread: CommitThread;
  readonly #sent: SentRows;
  readonly #packs: PackedValues[] = [];

  constructor(thread: CommitThread, rows: unknown[], onRelease: () => void) {
    this.#thread = thread;
    this.#sent = new SentRows(rows);
    this.release = onRelease;
  }

  begin(): void {
    this.send(BEGIN);
  }

  send(statement: Statement): void {
    this.#thread.send(statement);
  }

  insert(table: Table, batch: Batch, onConflict?: Statement): void {
    const packs = insertsOf(table, batch, onConflict).map(([sql, lists]) => this.#thread.sendLists(sql, lists));
    this.#packs.push(...packs);
    this.#sent.add(batch, () =>
      packs.flatMap((packed) => Array.from(unpackValues(packed), (list) => [...list]).flat()),
    );
  }

  run(statements: readonly Statement[]): Promise<number[]> {
    return this.#thread.ask({ run: statements.map((statement) => [String(statement), statement.values]) });
  }

  read(): Promise<Result> {
    throw new FatalError('a bulk transaction only writes');
  }

  async commit(): Promise<void> {
    this.#sent.letGo();
    await this.run([COMMIT]);
    this.#thread.spares = this.#packs;
  }

  async rollback(): Promise<void> {
    this.#sent.restore();
    await this.#thread.ask('rollback');
  }
}
