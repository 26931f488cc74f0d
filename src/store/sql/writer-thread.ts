import { Worker } from 'node:worker_threads';
import type { Elsewhere } from './shared-transactions.ts';
import type { Outcome } from './sql-database.ts';
import { CHECKPOINT_PAGES, type SqliteConnection, type Work } from './sqlite-connection.ts';

/** Works go as JSON, which is quicker to copy than many small objects. */
export type ThreadRequest = 'checkpoint' | 'close' | `[${string}`;

/** In characters. */
const SMALL = 16 * 1024;

/** A thread takes tens of milliseconds to start and megabytes to keep, which only so many writes in a second repay. */
const BUSY = 1024;

/** After so many writes it looks how long the log is. */
const LOOK_EVERY = 16;

/** SQLite's own checkpoint holds up all writes. One that runs beside them shortly before leaves it little to do. */
const EARLY = CHECKPOINT_PAGES * 0.9;

/** A second connection to a busy SQLite store, on a thread, for transactions and checkpoints. */
export class WriterThread implements Elsewhere<Work, Outcome[]> {
  readonly #path: string;
  readonly #connection: SqliteConnection;
  #worker: Worker | undefined;
  #exited: Promise<unknown> | undefined;
  /** Those who wait for an answer, in order. The first answer says that it has started. */
  readonly #askers: { resolve: (reply: string | undefined) => void; reject: (error: unknown) => void }[] = [];
  #state: 'absent' | 'ready' | 'occupied' | 'ended' = 'absent';
  #writes = 0;
  #countedAt = performance.now();

  /** `connection` is the store's own. */
  constructor(path: string, connection: SqliteConnection) {
    this.#path = path;
    this.#connection = connection;
  }

  get isReady(): boolean {
    return this.#state === 'ready';
  }

  /** Call it for each write, wherever that is made. */
  noteWrite(): void {
    if (++this.#writes % LOOK_EVERY > 0) return;
    if (this.isReady && this.#connection.uncopiedPages() >= EARLY) this.#occupyUntil(this.#ask('checkpoint'));
    if (this.#state !== 'absent' || this.#writes % BUSY > 0) return;
    if (performance.now() - this.#countedAt < 1000) this.#start();
    this.#countedAt = performance.now();
  }

  suits(work: Work): boolean {
    let size = 0;
    for (const [, { keys, texts }] of work)
      for (const list of [keys, texts] as (string[] | undefined)[]) for (const text of list ?? []) size += text.length;
    return size <= SMALL;
  }

  async transact(works: Work[]): Promise<Outcome[][] | undefined> {
    const reply = await this.#ask(JSON.stringify(works) as ThreadRequest);
    return reply === undefined ? undefined : (JSON.parse(reply) as Outcome[][]);
  }

  async close(): Promise<void> {
    this.#state = 'ended';
    if (this.#worker) this.#ask('close').catch(() => {});
    await this.#exited;
  }

  #start(): void {
    const worker = (this.#worker = new Worker(new URL('store-worker.js', import.meta.url), {
      workerData: this.#path,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 6 },
    }));
    this.#exited = new Promise((resolve) => worker.once('exit', resolve));
    worker.on('message', (reply: string | undefined) => {
      this.#askers.shift()!.resolve(reply);
      // It keeps the process alive only while it has something to do.
      if (this.#askers.length === 0) worker.unref();
    });
    // The store goes on without it.
    worker.on('error', (error) => {
      this.#state = 'ended';
      for (const { reject } of this.#askers.splice(0)) reject(error);
    });
    this.#occupyUntil(this.#answer());
  }

  #occupyUntil(answer: Promise<unknown>): void {
    this.#state = 'occupied';
    answer.then(
      () => this.#state === 'occupied' && (this.#state = 'ready'),
      () => {},
    );
  }

  #ask(request: ThreadRequest): Promise<string | undefined> {
    this.#worker!.ref();
    this.#worker!.postMessage(request, []);
    return this.#answer();
  }

  #answer(): Promise<string | undefined> {
    return new Promise((resolve, reject) => this.#askers.push({ resolve, reject }));
  }
}
