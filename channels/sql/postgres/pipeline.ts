import type { Connection, FieldDef, PoolClient } from 'pg';
import type { PageRows, Parser } from '../page-rows.ts';
import type { Statement } from '../statement.ts';
import { PARSERS } from './values.ts';

/** What the driver's connection has for COPY, and its types leave out. */
interface Wire extends Connection {
  sendCopyFromChunk(chunk: Buffer): void;
  endCopyFrom(): void;
}

/**
 * Statements and COPY data that are sent as they are made, with one Sync after them all. The server passes over all that
 * follows an error, up to that Sync. To the driver it is one query, of the kind that pg-cursor is.
 */
export class Pipeline {
  /** For each statement so far: how many rows it matched or gave. */
  readonly counts: number[] = [];
  fields: FieldDef[] = [];
  #wire: Wire | undefined;
  /** What waits for the driver to hand over the connection. */
  #unsent: ((wire: Wire) => void)[] = [];
  #parsed: Statement['parts'] | undefined;
  #copying: string | undefined;
  #page: PageRows | undefined;
  #parsers: (Parser | undefined)[] | undefined;
  #settle!: (failure: Error | undefined) => void;
  readonly #settled = new Promise<Error | undefined>((resolve) => (this.#settle = resolve));

  constructor(client: PoolClient) {
    client.query(this);
  }

  /** Only the last statement may have a `page` for its rows. */
  execute({ parts, values }: Statement, page?: PageRows): void {
    this.#endCopy();
    this.#page = page;
    const isNew = parts !== this.#parsed;
    this.#parsed = parts;
    const texts = values.map((value) => (value === null ? null : `${value as string}`));
    this.#write((wire) => {
      if (isNew)
        wire.parse({ name: '', text: parts.reduce((sql, part, at) => `${sql}$${at}${part}`), types: [] }, true);
      wire.bind({ values: texts }, true);
      if (page) wire.describe({ type: 'P' }, true);
      wire.execute({}, true);
    });
  }

  /** Data for the same COPY statement as the last goes on with that one. It may be overwritten after this call. */
  copy(statement: Statement, data: Buffer): void {
    const text = String(statement);
    if (text !== this.#copying) this.execute(statement);
    this.#copying = text;
    const chunk = this.#wire ? data : Buffer.from(data);
    this.#write((wire) => wire.sendCopyFromChunk(chunk));
    this.#flush();
  }

  async finish(): Promise<void> {
    this.#endCopy();
    this.#write((wire) => wire.sync());
    this.#flush();
    const failure = await this.#settled;
    if (failure) throw failure;
  }

  submit(connection: Connection): void {
    this.#wire = connection as Wire;
    for (const write of this.#unsent.splice(0)) write(this.#wire);
  }

  handleRowDescription({ fields }: { fields: FieldDef[] }): void {
    this.fields = fields;
    this.#parsers = fields.map(({ dataTypeID }) => PARSERS.get(dataTypeID));
  }

  handleDataRow({ fields }: { fields: unknown[] }): void {
    try {
      if (this.#parsers) this.#page!.add(fields, this.#parsers);
    } catch (error) {
      // Thrown from here, it would end the process.
      this.#settle(error as Error);
    }
  }

  handleCommandComplete({ text }: { text: string }): void {
    this.counts.push(Number(/\d+$/.exec(text) ?? 0));
  }

  handleEmptyQuery(): void {
    this.counts.push(0);
  }

  handleCopyInResponse(): void {}

  handleCopyData(): void {}

  handleError(error: Error): void {
    this.#settle(error);
  }

  handleReadyForQuery(): void {
    this.#settle(undefined);
  }

  #endCopy(): void {
    if (this.#copying !== undefined) this.#write((wire) => wire.endCopyFrom());
    this.#copying = undefined;
  }

  /** Small messages are held back to go in one write, but not so many that the server would wait for them. */
  #write(write: (wire: Wire) => void): void {
    const wire = this.#wire;
    if (!wire) return void this.#unsent.push(write);
    if (!wire.stream.writableCorked) wire.stream.cork();
    write(wire);
    if (wire.stream.writableNeedDrain) this.#flush();
  }

  #flush(): void {
    this.#wire?.stream.uncork();
  }
}
