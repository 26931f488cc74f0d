import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { type PackedValues, packValues, unpackRows } from './packed-values.ts';
import type { Step } from './transaction.ts';

export interface ThreadSettings {
  path: string;
  timeout: number;
}

/** A step has its SQL only if that differs from the last one's. */
export type ThreadRequest =
  { sql: string | undefined; runs: PackedValues; mustMatch: boolean | undefined } | 'commit' | 'rollback' | 'close';

/** The answer to `commit` and `rollback`, and the sign that the thread has started. */
export interface ThreadReply {
  failure?: { code: string | undefined; message: string } | undefined;
}

interface SentStep {
  packed: PackedValues;
  fields: Step['fields'];
}

/** Runs transactions on a connection of its own in another thread, so that SQLite's work overlaps the flow's. */
export class CommitThread {
  /** False until it has started, and if it couldn't. */
  isReady = false;
  readonly #worker: Worker;
  readonly #exited: Promise<unknown>;
  #lastSql: string | undefined;
  /** The last transaction's steps. The next uses their memory, which only a full collection would free. */
  #sent: SentStep[] = [];

  constructor(settings: ThreadSettings) {
    this.#worker = new Worker(new URL('commit-worker.js', import.meta.url), {
      workerData: settings,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 6 },
    });
    this.#exited = new Promise((resolve) => this.#worker.once('exit', resolve));
    this.#worker.once('message', () => (this.isReady = true));
    this.#worker.on('error', () => (this.isReady = false));
  }

  /**
   * The thread runs each step while the next is being made. If either side fails, the transaction is rolled back.
   *
   * Rows that outlive the parsing of the next chunk cost the garbage collector a sixth of a bulk load's time. So where
   * the packed values say all about them, `rows` is emptied, and filled again only if the transaction fails.
   */
  async transact(steps: Iterable<Step>, rows: unknown[]): Promise<void> {
    const spares = this.#sent;
    const sent: SentStep[] = (this.#sent = []);
    try {
      for (const { sql, runs, mustMatch, fields } of steps) {
        const packed = packValues([...runs], spares.shift()?.packed);
        this.#send({ sql: sql === this.#lastSql ? undefined : sql, runs: packed, mustMatch });
        this.#lastSql = sql;
        sent.push({ packed, fields });
      }
    } catch (error) {
      await this.#finish('rollback');
      throw error;
    }
    if (sent.every(({ fields }) => fields)) rows.length = 0;
    try {
      await this.#finish('commit');
    } catch (error) {
      for (const { packed, fields } of rows.length === 0 ? sent : [])
        for (const row of unpackRows(packed, fields!)) rows.push(row);
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#send('close');
    await this.#exited;
  }

  async #finish(request: 'commit' | 'rollback'): Promise<void> {
    this.#send(request);
    const [{ failure }] = (await once(this.#worker, 'message')) as [ThreadReply];
    if (failure) throw Object.assign(new Error(failure.message), { code: failure.code });
  }

  #send(request: ThreadRequest): void {
    this.#worker.postMessage(request, []);
  }
}
