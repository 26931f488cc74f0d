import { Worker } from 'node:worker_threads';
import type { Elsewhere } from './shared-transactions.ts';
import type { Outcome } from './sql-database.ts';
import type { Work } from './sqlite-connection.ts';

/** In characters. */
const SMALL = 16 * 1024;

/** A second connection to a SQLite store, on a thread. Messages are JSON, which is quicker to copy than many small objects. */
export class WriterThread implements Elsewhere<Work, Outcome[]> {
  /** False until it has started, and if it couldn't or has ended. */
  isReady = false;
  readonly #path: string;
  #isClosed = false;
  #worker: Worker | undefined;
  #exited: Promise<unknown> | undefined;
  #asker: { resolve: (reply: string | undefined) => void; reject: (error: unknown) => void } | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  start(): void {
    if (this.#isClosed) return;
    const worker = (this.#worker = new Worker(new URL('store-worker.js', import.meta.url), {
      workerData: this.#path,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 6 },
    }));
    this.#exited = new Promise((resolve) => worker.once('exit', resolve));
    worker.on('message', (reply: string | undefined) => {
      if (this.#isClosed) return;
      this.isReady = true;
      worker.unref();
      this.#asker?.resolve(reply);
    });
    worker.on('error', (error) => {
      this.isReady = false;
      this.#asker?.reject(error);
    });
    worker.unref();
  }

  suits(work: Work): boolean {
    let size = 0;
    for (const [, { keys, texts }] of work)
      for (const list of [keys, texts] as (string[] | undefined)[]) for (const text of list ?? []) size += text.length;
    return size <= SMALL;
  }

  async transact(works: Work[]): Promise<Outcome[][] | undefined> {
    this.#post(JSON.stringify(works));
    const reply = await new Promise<string | undefined>((resolve, reject) => (this.#asker = { resolve, reject }));
    return reply === undefined ? undefined : (JSON.parse(reply) as Outcome[][]);
  }

  /** No transaction may be under way. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.isReady = false;
    if (this.#worker) this.#post(undefined);
    await this.#exited;
  }

  /** The thread keeps the process alive only while something waits for it. */
  #post(message: string | undefined): void {
    this.#worker!.ref();
    this.#worker!.postMessage(message, []);
  }
}
