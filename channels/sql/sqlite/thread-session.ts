import { FatalError } from 'millrace';
import type { Batch, Result, Session } from '../dialect.ts';
import { SentRows } from '../sent-rows.ts';
import type { Statement } from '../statement.ts';
import type { Table } from '../table.ts';
import type { CommitThread } from './commit-thread.ts';
import { insertsOf } from './inserts.ts';
import { type PackedValues, unpackValues } from './packed-values.ts';
import { BEGIN, COMMIT, released } from './session.ts';

/** One bulk transaction on the commit thread, which runs each batch while the next is being made. */
export class ThreadSession implements Session {
  readonly #onRelease: () => void;
  #held: CommitThread | undefined;
  /** The last call that waits. */
  #asked: Promise<unknown> = Promise.resolve();
  readonly #sent: SentRows;
  readonly #packs: PackedValues[] = [];

  constructor(thread: CommitThread, rows: unknown[], onRelease: () => void) {
    this.#held = thread;
    this.#sent = new SentRows(rows);
    this.#onRelease = onRelease;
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
    return this.#ask({ run: statements.map((statement) => [String(statement), statement.values]) });
  }

  read(): Promise<Result> {
    throw new FatalError('a bulk transaction only writes');
  }

  async commit(): Promise<void> {
    const thread = this.#thread;
    this.#sent.letGo();
    await this.run([COMMIT]);
    thread.spares = this.#packs;
  }

  async rollback(): Promise<void> {
    this.#sent.restore();
    await this.#ask('rollback');
  }

  /** The thread is shared, so the next session must find neither this one's transaction nor an answer to it. */
  release(isBroken: boolean): void {
    const thread = this.#thread;
    this.#held = undefined;
    if (!isBroken) return this.#onRelease();
    void Promise.allSettled([this.#asked])
      .then(() => (thread.isReady ? thread.ask('rollback') : undefined))
      .then(this.#onRelease, this.#onRelease);
  }

  #ask(request: Parameters<CommitThread['ask']>[0]): Promise<number[]> {
    return (this.#asked = this.#thread.ask(request));
  }

  get #thread(): CommitThread {
    if (!this.#held) throw released();
    return this.#held;
  }
}
