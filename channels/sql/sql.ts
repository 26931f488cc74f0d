import { resolve } from 'node:path';
import { option, redact, RefusedError, type Sink, type Source } from 'millrace';
import { readMarker } from './sqlite/marker.ts';
import type { Cursor } from './sqlite/table-cursor.ts';
import { openTableReader, placeOfRow } from './sqlite/table-reader.ts';
import { openTableWriter } from './sqlite/table-writer.ts';

/** Any name, if the rows' type is not given. */
type FieldOf<T> = unknown extends T ? string : keyof T & string;

export interface TableOptions<T> {
  /** Reads rows in the order of this column, which must only grow. `poll` needs it. */
  incremental?: { by: NoInfer<FieldOf<T>> };
  /** Default `insert`. `upsert` updates the row that has the same `key`. */
  mode?: 'insert' | 'upsert';
  /** For `upsert`, and the primary key of a table that is created. */
  key?: NoInfer<FieldOf<T>>[];
  /** Creates the database and the table if they aren't there, from the source's columns or the first rows. */
  create?: boolean;
}

export interface SqlDatabase {
  table<T = Record<string, unknown>>(name: string, options?: TableOptions<T>): Source<T, Cursor> & Sink<T, void>;
}

const tableOptions = option.object({
  incremental: option.optional(option.object({ by: option.text })),
  mode: option.withDefault(option.oneOf('insert', 'upsert'), 'insert'),
  key: option.withDefault(option.listOf(option.text), []),
  create: option.withDefault(option.boolean, false),
});

/** A database, by its URL: `sqlite:PATH`. */
export function sql(url: string): SqlDatabase {
  const given = /^sqlite:(?:\/\/)?(.+)$/.exec(option.text(url, 'the first argument of sql()'))?.[1];
  if (given === undefined || given === ':memory:')
    throw new RefusedError(`the database URL must be sqlite:PATH, with the path of a file, but it is '${redact(url)}'`);
  const path = resolve(given);
  return {
    table(name, options) {
      option.text(name, 'the first argument of table()');
      const { incremental, ...writing } = tableOptions(options, `table('${name}')`);
      if (writing.mode === 'upsert' && writing.key.length === 0)
        throw new RefusedError(`table('${name}'): mode 'upsert' needs a key, such as key: ['id']`);
      return {
        identity: `table ${name} of ${path}`,
        place: (key) => placeOfRow(name, key),
        openReader: (context, cursor) => openTableReader({ path, table: name, by: incremental?.by }, context, cursor),
        openWriter: (context) => openTableWriter({ path, table: name, ...writing }, context),
        readMarker: (lane) => readMarker(path, name, lane),
      };
    },
  };
}
