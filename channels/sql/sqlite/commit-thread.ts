import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Statement } from '../statement.ts';
import { type Lists, type PackedValues, packValues } from './packed-values.ts';

export type ThreadRequest =
  | { sql: string; values: readonly unknown[] }
  /** It has its SQL only if that differs from the last one's. */
  | { sql: string | undefined; packed: PackedValues }
  | { run: [sql: string, values: readonly unknown[]][] }
  | 'rollback'
  | 'close';

/** The answer to `run` and `rollback`, and the sign that the thread has started. */
export interface ThreadReply {
  counts?: number[];
  failure?: { code: string | undefined; message: string };
}

/** A connection in another thread, so that SQLite's work on a large commit overlaps the flow's. */
export class CommitThread {
  /** False until it has started, and if it couldn't. */
  isReady = false;
  /** Values that have been committed. Their memory is used again, since only a full collection would free it. */
  spares: PackedValues[] = [];
  readonly #worker: Worker;
  readonly #exited: Promise<unknown>;
  #lastSql: string | undefined;

  constructor(path: string) {
    this.#worker = new Worker(new URL('commit-worker.js', import.meta.url), {
      workerData: path,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 6 },
    });
    this.#exited = new Promise((resolve) => this.#worker.once('exit', resolve));
    this.#worker.once('message', () => (this.isReady = true));
    this.#worker.on('error', () => (this.isReady = false));
  }

  send(statement: Statement): void {
    this.#post({ sql: String(statement), values: statement.values });
  }

  sendLists(sql: string, lists: Lists): PackedValues {
    const packed = packValues(lists, this.spares.shift());
    this.#post({ sql: sql === this.#lastSql ? undefined : sql, packed });
    this.#lastSql = sql;
    return packed;
  }

  async ask(request: Extract<ThreadRequest, { run: unknown }> | 'rollback'): Promise<number[]> {
    this.#post(request);
    const [{ counts = [], failure }] = (await once(this.#worker, 'message')) as [ThreadReply];
    if (failure) throw Object.assign(new Error(failure.message), { code: failure.code });
    return counts;
  }

  async close(): Promise<void> {
    this.#post('close');
    await this.#exited;
  }

  #post(request: ThreadRequest): void {
    this.#worker.postMessage(request, []);
  }
}
