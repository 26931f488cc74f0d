import pg, { type Client, type Connection, type FieldDef, type PoolClient } from 'pg';
import type { PageRows, Parser } from '../page-rows.ts';
import { raw, type Statement } from '../statement.ts';
import { cellsOfLine } from '../tab-separated.ts';
import { PARSERS } from './values.ts';

/** What the driver's connection has for COPY, and its types leave out. */
interface Wire extends Connection {
  sendCopyFromChunk(chunk: Buffer): void;
  endCopyFrom(): void;
}

/** Each write wakes the server, which costs both sides as much as some 30 rows do. */
const WRITE_SIZE = 128 * 1024;

/**
 * Statements and COPY data that are sent as they are made, with one Sync after them all. The server passes over all that
 * follows an error, up to that Sync. To the driver it is one query, of the kind that pg-cursor is.
 */
export class Pipeline {
  /** For each statement so far: how many rows it matched or gave. */
  readonly counts: number[] = [];
  fields: FieldDef[] = [];
  readonly #wire: Wire;
  #parsed: Statement['parts'] | undefined;
  #copying: { end?: Buffer } | undefined;
  #page: PageRows | undefined;
  #parsers: (Parser | undefined)[] | undefined;
  #lineParsers: (Parser | undefined)[] | undefined;
  #settle!: (failure: Error | undefined) => void;
  readonly #settled = new Promise<Error | undefined>((resolve) => (this.#settle = resolve));

  constructor(client: PoolClient) {
    this.#wire = (client as unknown as Client).connection as Wire;
    client.query(this);
  }

  /** Only the last statement may have a `page` for its rows. */
  execute({ parts, values }: Statement, page?: PageRows): void {
    this.#endCopy();
    this.#page = page;
    const isNew = parts !== this.#parsed;
    this.#parsed = parts;
    const texts = values.map((value) => (value === null ? null : `${value as string}`));
    const wire = this.#corked();
    if (isNew) wire.parse({ name: '', text: parts.reduce((sql, part, at) => `${sql}$${at}${part}`), types: [] }, true);
    wire.bind({ values: texts }, true);
    if (page) wire.describe({ type: 'P' }, true);
    wire.execute({}, true);
    this.#flushIfMuch();
  }

  /** The driver decodes each value of a SELECT by itself, which takes longer than cutting a line into cells. */
  copyOut({ parts, values }: Statement, page: PageRows, parsers: (Parser | undefined)[]): void {
    // COPY takes no parameters.
    const select = parts.reduce((sql, part, at) => sql + pg.escapeLiteral(`${values[at - 1] as string}`) + part);
    this.execute(raw(`COPY (${select}) TO STDOUT`));
    this.#page = page;
    this.#lineParsers = parsers;
  }

  get isCopying(): boolean {
    return this.#copying !== undefined;
  }

  /** The COPY lasts until anything but its data is sent. */
  startCopy(statement: Statement, frame?: { start: Buffer; end: Buffer }): void {
    this.execute(statement);
    this.#copying = frame ?? {};
    if (frame) this.copy(frame.start);
  }

  copy(data: Buffer): void {
    this.#corked().sendCopyFromChunk(data);
    this.#flushIfMuch();
  }

  push(): void {
    this.#endCopy();
    this.#wire.stream.uncork();
  }

  async finish(): Promise<void> {
    this.#endCopy();
    this.#corked().sync();
    this.push();
    const failure = await this.#settled;
    if (failure) throw failure;
  }

  /** It doesn't wait for its turn to write. The driver still hands it the replies that follow those of the one before. */
  submit(): void {}

  handleRowDescription({ fields }: { fields: FieldDef[] }): void {
    this.fields = fields;
    this.#parsers = fields.map(({ dataTypeID }) => PARSERS.get(dataTypeID));
  }

  handleDataRow({ fields }: { fields: unknown[] }): void {
    if (this.#parsers) this.#page!.add(fields, this.#parsers);
  }

  handleCommandComplete({ text }: { text: string }): void {
    this.counts.push(Number(/\d+$/.exec(text) ?? 0));
  }

  handleEmptyQuery(): void {
    this.counts.push(0);
  }

  handleCopyInResponse(): void {}

  handleCopyData({ chunk }: { chunk: Buffer }): void {
    const parsers = this.#lineParsers;
    if (parsers) this.#page!.add(cellsOfLine(chunk.toString('utf8', 0, chunk.length - 1), parsers.length), parsers);
  }

  handleError(error: Error): void {
    this.#settle(error);
  }

  handleReadyForQuery(): void {
    this.#settle(undefined);
  }

  #endCopy(): void {
    if (this.#copying?.end) this.#corked().sendCopyFromChunk(this.#copying.end);
    if (this.#copying) this.#corked().endCopyFrom();
    this.#copying = undefined;
  }

  #flushIfMuch(): void {
    if (this.#wire.stream.writableLength >= WRITE_SIZE) this.#wire.stream.uncork();
  }

  /** Small messages are held back to go in one write. */
  #corked(): Wire {
    if (!this.#wire.stream.writableCorked) this.#wire.stream.cork();
    return this.#wire;
  }
}
