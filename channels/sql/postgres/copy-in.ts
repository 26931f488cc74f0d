import { RecordError } from 'millrace';
import pg from 'pg';
import type { Batch, EncodedBatch, Recall } from '../dialect.ts';
import { list, namesOf, q, raw, type Statement } from '../statement.ts';
import { tabSeparated } from '../tab-separated.ts';
import type { Column, Table } from '../table.ts';
import { BINARY_FRAME, binaryRows } from './binary-rows.ts';
import type { Pipeline } from './pipeline.ts';

/**
 * A COPY makes a slot for each of its first 1,000 rows, in time that grows with their square: on PostgreSQL 15 that is
 * as long as storing 700 rows takes. So a commit of up to this many rows is cheaper as several short ones.
 */
const SHORT_COPY = { commit: 2500, rows: 200 };

/** What binary rows fail with if a column's type is not what it was: too few bytes, too many, or the check of types. */
const OTHER_TYPE = new Set(['08P01', '22P03', '22012']);

/** Tables that have been altered since they were described. */
const altered = new WeakSet<Table>();

/** The COPY statements of one transaction. */
export class CopyIn {
  readonly #isBulk: boolean;
  readonly #mostRows: number;
  #open: { statement: Statement; columns: Column[]; isBinary: boolean; rows: number } | undefined;
  #binary: { table: Table; columns: Set<Column> } | undefined;

  /** See `Session.begin` for `bulkRows`. Without it all goes as text, of which the server's errors say more. */
  constructor(bulkRows: number | undefined) {
    this.#isBulk = bulkRows !== undefined;
    this.#mostRows = bulkRows !== undefined && bulkRows <= SHORT_COPY.commit ? SHORT_COPY.rows : Infinity;
  }

  add(pipeline: Pipeline, table: Table, batch: Batch): Recall | undefined {
    const binary = this.#isBulk && !altered.has(table) ? binaryRows(batch) : undefined;
    const encoded = binary ?? tabSeparated(batch);
    const { columns } = batch;
    const isBinary = binary !== undefined;
    if (this.#open?.columns !== columns || this.#open.isBinary !== isBinary) {
      const statement = q`COPY ${table.sql} (${namesOf(columns)}) FROM STDIN${raw(isBinary ? ' BINARY' : '')}`;
      this.#open = { statement, columns, isBinary, rows: Infinity };
      if (isBinary) this.#binary = { table, columns: new Set([...(this.#binary?.columns ?? []), ...columns]) };
    }
    this.#send(pipeline, encoded);
    return encoded.recall;
  }

  /**
   * Binary values don't say what they are, so a column that has been given another type could read them as something
   * else. This statement fails if one has. It must follow the COPY, whose lock keeps the table as it is until the commit.
   */
  get typeCheck(): Statement | undefined {
    if (!this.#binary) return undefined;
    const { table, columns } = this.#binary;
    const types = [...columns].map(({ sql }) => q`pg_typeof((NULL::${table.rowType}).${sql})`);
    const expected = `{${[...columns].map(({ typeId }) => typeId).join(',')}}`;
    return q`SELECT 1 / (ARRAY[${list(types)}]::oid[] = ${expected})::int`;
  }

  /** The transaction's error. If the table has been altered, it is one after which the rows are sent again, as text. */
  explain(error: unknown): unknown {
    if (!this.#binary || !(error instanceof pg.DatabaseError) || !OTHER_TYPE.has(error.code ?? '')) return error;
    // A pooler ends a connection with one of these codes too, and the transaction may then have committed.
    if (error.severity === 'FATAL') return error;
    altered.add(this.#binary.table);
    return new RecordError(error.message);
  }

  #send(pipeline: Pipeline, { bytes, rowEnds }: EncodedBatch): void {
    const open = this.#open!;
    for (let row = 0, start = 0; row < rowEnds.length;) {
      if (open.rows >= this.#mostRows || !pipeline.isCopying) {
        pipeline.startCopy(open.statement, open.isBinary ? BINARY_FRAME : undefined);
        open.rows = 0;
      }
      const count = Math.min(rowEnds.length - row, this.#mostRows - open.rows);
      open.rows += count;
      row += count;
      pipeline.copy(bytes.subarray(start, (start = rowEnds[row - 1]!)));
    }
  }
}
