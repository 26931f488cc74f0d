import type { Connection, PoolClient } from 'pg';
import type { Query } from './postgres-dialect.ts';
import type { Outcome, Row, Step, Value } from './sql-database.ts';

export type Call = readonly [query: Query, values?: Step[1]];

/** The names of the statements that a session has parsed. */
export type Prepared = Map<Query, string>;

/** The ids of the types that values have. */
const TYPES = { bytes: 17, integer: 20, bytesList: 1001, integerList: 1016 };

/**
 * A whole transaction in one round trip. The server passes over all that follows an error. To the driver it is one query, of
 * the kind that pg-cursor is.
 */
export class Exchange {
  /** How many bytes it has sent. */
  size = 0;
  readonly #opening: readonly Call[];
  readonly #calls: readonly Call[];
  readonly #outcomes: Outcome[] = [];
  #prepared: Prepared | undefined;
  #rows: Row[] = [];
  #settle!: (failure: Error | undefined) => void;
  readonly #settled = new Promise<Error | undefined>((resolve) => (this.#settle = resolve));

  /** `opening` takes no lock. */
  constructor(opening: readonly Call[], calls: readonly Call[]) {
    this.#opening = opening;
    this.#calls = calls;
  }

  /** An outcome for each of the calls. `prepared` is added to, and can't be trusted after a failure. */
  async runOn(client: PoolClient, prepared: Prepared | undefined): Promise<Outcome[]> {
    this.#prepared = prepared;
    client.query(this);
    const failure = await this.#settled;
    if (failure) throw failure;
    return this.#outcomes.slice(this.#opening.length);
  }

  /** All values are sent before the first call runs, so a client that is slow or stalls among them holds no row. */
  submit(wire: Connection): void {
    wire.stream.cork();
    for (const call of this.#opening) {
      this.#bind(wire, call, '');
      wire.execute({}, true);
    }
    for (const [index, call] of this.#calls.entries()) this.#bind(wire, call, `${index}`);
    for (const index of this.#calls.keys()) wire.execute({ portal: `${index}` }, true);
    wire.sync();
    this.size = wire.stream.writableLength;
    wire.stream.uncork();
  }

  handleDataRow({ fields }: { fields: Row }): void {
    this.#rows.push(fields);
  }

  handleCommandComplete({ text }: { text: string }): void {
    this.#outcomes.push({ rows: this.#rows, count: Number(/\d+$/.exec(text) ?? 0) });
    this.#rows = [];
  }

  handleError(error: Error): void {
    this.#settle(error);
  }

  handleReadyForQuery(): void {
    this.#settle(undefined);
  }

  #bind(wire: Connection, [query, values]: Call, portal: string): void {
    const given = query.names.map((name) => values![name]!);
    let statement = this.#prepared?.get(query);
    if (statement === undefined) {
      statement = this.#prepared ? `millrace_${this.#prepared.size}` : '';
      this.#prepared?.set(query, statement);
      // The driver's types have the ids, and the flag below, as text.
      wire.parse({ name: statement, text: query.text, types: given.map(typeOf) as never }, true);
    }
    wire.bind({ statement, portal, values: given.map(encode), binary: true as never }, true);
  }
}

function typeOf(value: Value): number {
  if (typeof value === 'object') return typeof value[0] === 'string' ? TYPES.bytesList : TYPES.integerList;
  return typeof value === 'string' ? TYPES.bytes : TYPES.integer;
}

/** The driver sends a buffer in the binary format. */
function encode(value: Value): Buffer | string {
  if (typeof value === 'string') return Buffer.from(value);
  if (typeof value === 'number') return String(Math.ceil(value));
  return typeof value[0] === 'string' ? encodeTexts(value as string[]) : `{${value.join()}}`;
}

/** As `array_recv` reads it: dimensions, whether any is null, the items' type, the length, the first index, and the items. */
function encodeTexts(texts: readonly string[]): Buffer {
  const head = [1, 0, TYPES.bytes, texts.length, 1];
  const buffer = Buffer.allocUnsafe(texts.reduce((size, text) => size + 4 + Buffer.byteLength(text), head.length * 4));
  let at = head.reduce((offset, field) => buffer.writeInt32BE(field, offset), 0);
  for (const text of texts) {
    const length = buffer.write(text, at + 4);
    at = buffer.writeInt32BE(length, at) + length;
  }
  return buffer;
}
