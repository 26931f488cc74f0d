import { Readable } from 'node:stream';
import type { FieldPacket, PoolConnection, ResultSetHeader } from 'mysql2';
import type { PageRows, Parser } from '../page-rows.ts';
import { parserOf } from './values.ts';

/** Statements that are sent at once. The server stops at the first that fails. */
export interface Packet {
  sql: string;
  /** Takes the rows of the last statement. */
  page?: PageRows | undefined;
  /** What the last statement, a LOAD DATA, reads. */
  file?: Buffer;
}

/** What the packets since the last `finish` have given. */
export interface Reply {
  /** For each statement: how many rows it matched or gave. */
  counts: number[];
  /** Of the last statement. */
  fields: FieldPacket[];
  warnings: number;
}

const noReply = (): Reply => ({ counts: [], fields: [], warnings: 0 });

/** Sends each packet only when the one before it has succeeded, because after a deadlock the transaction is gone. */
export class Packets {
  readonly #connection: PoolConnection;
  readonly #timeout: number | undefined;
  #sending = Promise.resolve(noReply());
  #reject: ((error: Error) => void) | undefined;
  #closed: Error | undefined;

  constructor(connection: PoolConnection, timeout: number | undefined) {
    this.#connection = connection;
    this.#timeout = timeout;
  }

  /** `judge` may turn the packet's outcome into a failure. */
  send(packet: Packet, judge: (outcome: Promise<Reply>) => Promise<Reply> = (outcome) => outcome): void {
    this.#follow(this.#sending.then((reply) => judge(this.#query(packet, reply))));
  }

  /** A failure also takes with it the packets that were sent before it could be reported. */
  async finish(): Promise<Reply> {
    const sending = this.#sending;
    this.#follow(sending.then(noReply));
    try {
      return await sending;
    } catch (error) {
      this.#sending = Promise.resolve(noReply());
      throw error;
    }
  }

  /** The driver says nothing more of a connection that it has been told to destroy. */
  destroy(): void {
    this.#connection.destroy();
    this.#closed = Object.assign(new Error('the connection has been closed'), { fatal: true });
    this.#reject?.(this.#closed);
  }

  #follow(sending: Promise<Reply>): void {
    this.#sending = sending;
    // It is reported by `finish`.
    sending.catch(() => {});
  }

  #query({ sql, page, file }: Packet, reply: Reply): Promise<Reply> {
    if (this.#closed) return Promise.reject(this.#closed);
    const { counts } = reply;
    const options = {
      sql,
      rowsAsArray: true,
      ...(file && { infileStreamFactory: () => Readable.from(piecesOf(file)) }),
      ...(this.#timeout !== undefined && { timeout: this.#timeout }),
    };
    let parsers: (Parser | undefined)[] = [];
    return new Promise<Reply>((resolve, reject) => {
      this.#reject = reject;
      this.#connection.once('error', reject);
      this.#connection
        .query(options)
        .on('fields', (fields: FieldPacket[] | undefined) => {
          counts.push(0);
          if (fields) parsers = (reply.fields = fields).map(parserOf);
        })
        .on('result', (result: unknown[] | ResultSetHeader) => {
          const isRow = Array.isArray(result);
          counts[counts.length - 1]! += isRow ? 1 : result.affectedRows;
          reply.warnings = isRow ? 0 : result.warningStatus;
          try {
            if (isRow) page?.add(result, parsers);
          } catch (error) {
            reject(error as Error);
          }
        })
        .on('error', reject)
        .on('end', () => resolve(reply));
    }).finally(() => this.#connection.off('error', this.#reject!));
  }
}

/** Each piece is a packet, and servers take a megabyte at least. */
function* piecesOf(file: Buffer): Generator<Buffer> {
  for (let start = 0; start < file.length; start += 1e6) yield file.subarray(start, start + 1e6);
}
