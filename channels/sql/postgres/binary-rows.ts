import { ByteWriter } from '../../byte-writer.ts';
import type { Batch, EncodedBatch } from '../dialect.ts';
import { BINARY_FIELDS, type BinaryField } from './binary-fields.ts';

/** What the rows of a binary COPY stand between: https://www.postgresql.org/docs/current/sql-copy.html */
export const BINARY_FRAME = {
  start: Buffer.from('PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0', 'latin1'),
  end: Buffer.from([0xff, 0xff]),
};

const NULL = -1;

const writer = new ByteWriter();

/** A batch in COPY's binary format, which spares the server a fifth of its work. Undefined if it must go as text. */
export function binaryRows({ columns, values, count }: Batch): EncodedBatch | undefined {
  const fields = columns.map(({ type }) => BINARY_FIELDS.get(type));
  if (!fields.every((field) => field !== undefined)) return undefined;
  const { length: width } = fields;
  const rowEnds = new Uint32Array(count);
  writer.length = 0;
  for (let row = 0, index = 0; row < count; row++) {
    writer.int16(width);
    for (let at = 0; at < width; at++) {
      const value = values[index++];
      writer.int32(NULL);
      if (value === null) continue;
      const start = writer.length;
      if (!fields[at]!.write(writer, value)) return undefined;
      writer.setInt32(start - 4, writer.length - start);
    }
    rowEnds[row] = writer.length;
  }
  const bytes = writer.take();
  return { bytes, rowEnds, recall: fields.every(({ read }) => read) ? () => valuesOf(bytes, fields) : undefined };
}

function valuesOf(bytes: Buffer, fields: readonly BinaryField[]): unknown[] {
  const values: unknown[] = [];
  for (let at = 0; at < bytes.length;) {
    at += 2;
    for (const { read } of fields) {
      const length = bytes.readInt32BE(at);
      at += 4;
      values.push(length === NULL ? null : read!(bytes.subarray(at, (at += length))));
    }
  }
  return values;
}
