import { Readable } from 'node:stream';
import type { FieldPacket, PoolConnection, ResultSetHeader } from 'mysql2';
import type { PageRows, Parser } from '../page-rows.ts';
import { parserOf } from './values.ts';

/** Statements that are sent at once. The server stops at the first that fails. */
export interface Packet {
  statements: string[];
  /** Takes the rows of the last statement. */
  page?: PageRows | undefined;
  /** What the last statement, a LOAD DATA, reads, and what tells whether it did so well. */
  load?: { file: Buffer; judge(outcome: Promise<ResultSetHeader>): Promise<void> };
  /** True if it is small and each statement has one result, so that it may go in front of the next packet. */
  isBrief?: boolean;
}

/** What the packets since the last `finish` have given. */
export interface Reply {
  /** For each statement: how many rows it matched or gave. */
  counts: number[];
  /** Of the last statement. */
  fields: FieldPacket[];
}

interface Queued extends Packet {
  reply: Reply;
  waiter?: { resolve(reply: Reply): void; reject(error: unknown): void };
}

/** Servers take a packet of a megabyte at least. */
const FILE_PIECE = 1_000_000;

/** Sends each packet only when the one before it has succeeded, because after a deadlock the transaction is gone. */
export class Packets {
  readonly #connection: PoolConnection;
  readonly #timeout: number | undefined;
  readonly #queue: Queued[] = [];
  #reply: Reply = { counts: [], fields: [] };
  #isSending = false;
  /** A failure that nobody was waiting for. */
  #failure: { error: unknown } | undefined;
  #breakOff: ((error: Error) => void) | undefined;
  #closed: Error | undefined;

  constructor(connection: PoolConnection, timeout: number | undefined) {
    this.#connection = connection;
    this.#timeout = timeout;
  }

  send(packet: Packet, waiter?: Queued['waiter']): void {
    this.#queue.push({ ...packet, reply: this.#reply, ...(waiter && { waiter }) });
    if (!this.#isSending) void this.#sendAll();
  }

  /** Sends a last packet, which may be empty. A failure takes with it all that was sent before it could be reported. */
  finish(packet: Packet): Promise<Reply> {
    const reply = new Promise<Reply>((resolve, reject) => this.send(packet, { resolve, reject }));
    this.#reply = { counts: [], fields: [] };
    return reply;
  }

  /** Sends statements that give no rows, when all before have been finished, and tells how many succeeded. */
  async attempt(statements: string[]): Promise<{ succeeded: number; error?: Error }> {
    const { counts } = this.#reply;
    return this.finish({ statements }).then(
      () => ({ succeeded: statements.length }),
      (error: unknown) => ({ succeeded: counts.length, error: error as Error }),
    );
  }

  /** The driver says nothing more of a connection that it has been told to destroy. */
  destroy(): void {
    this.#connection.destroy();
    this.#closed = Object.assign(new Error('the connection has been closed'), { fatal: true });
    this.#breakOff?.(this.#closed);
  }

  async #sendAll(): Promise<void> {
    const queue = this.#queue;
    this.#isSending = true;
    while (queue.length > 0) {
      const front = queue[0]!.isBrief && queue[1]?.statements.length ? queue[0] : undefined;
      const packet = queue[front ? 1 : 0]!;
      try {
        if (this.#failure) throw this.#failure.error;
        if (packet.statements.length > 0) {
          const outcome = this.#query(front, packet);
          await (packet.load?.judge(outcome) ?? outcome);
        }
        queue.shift()!.waiter?.resolve(packet.reply);
      } catch (error) {
        const waiters = queue.splice(0).flatMap(({ waiter }) => waiter ?? []);
        this.#failure = waiters.length === 0 ? { error } : undefined;
        for (const waiter of waiters) waiter.reject(error);
      }
    }
    this.#isSending = false;
  }

  /** Resolves with the last statement's result. `front` leaves the queue if its own statements succeed. */
  #query(front: Queued | undefined, { statements, page, load, reply }: Queued): Promise<ResultSetHeader> {
    if (this.#closed) return Promise.reject(this.#closed);
    const { counts } = reply;
    let inFront = front?.statements.length ?? 0;
    // Its answer sets the flow to work, so that waits until the server has its file.
    const answerFront = (): void => {
      if (front && inFront === 0 && this.#queue[0] === front) this.#queue.shift()!.waiter?.resolve(front.reply);
    };
    const options = {
      sql: [...(front?.statements ?? []), ...statements].join(';'),
      rowsAsArray: true,
      ...(load && { infileStreamFactory: () => streamOf(load.file).on('end', answerFront) }),
      ...(this.#timeout !== undefined && { timeout: this.#timeout }),
    };
    let parsers: (Parser | undefined)[] = [];
    let last: ResultSetHeader;
    return new Promise<ResultSetHeader>((resolve, reject) => {
      const onResult = (result: unknown[] | ResultSetHeader): void => {
        if (inFront > 0) {
          if (--inFront === 0 && !load) answerFront();
        } else if (Array.isArray(result)) {
          counts[counts.length - 1]!++;
          page?.add(result, parsers);
        } else {
          counts[counts.length - 1] = (last = result).affectedRows;
        }
      };
      this.#breakOff = reject;
      this.#connection.once('error', reject);
      this.#connection
        .query(options)
        .on('fields', (fields: FieldPacket[] | undefined) => {
          if (inFront === 0) counts.push(0);
          if (fields) parsers = (reply.fields = fields).map(parserOf);
        })
        .on('result', onResult)
        .on('error', reject)
        .on('end', () => resolve(last));
    }).finally(() => {
      this.#connection.off('error', this.#breakOff!);
      answerFront();
    });
  }
}

function streamOf(file: Buffer): Readable {
  const stream = new Readable({ objectMode: true, read() {} });
  for (let start = 0; start < file.length; start += FILE_PIECE) stream.push(file.subarray(start, start + FILE_PIECE));
  stream.push(null);
  return stream;
}
