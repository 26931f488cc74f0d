import type { Batch } from '../dialect.ts';
import { list, namesOf, q, raw, type Statement } from '../statement.ts';
import type { Column, Table } from '../table.ts';
import { quoteElement } from './values.ts';

/** An INSERT with one array for each column, so that its text doesn't depend on the number of rows. */
export function insertArrays(table: Table, batch: Batch, onConflict: Statement): Statement {
  const arrays = arrayTextsOf(batch).map((text) => q`${text}::text[]`);
  return insertFrom(table, batch.columns, arrays, onConflict);
}

export function arrayTextsOf({ columns, values, count }: Batch): string[] {
  return columns.map((_, at) => {
    const items = Array.from({ length: count }, (_item, row) => quoteElement(values[row * columns.length + at]));
    return `{${items.join(',')}}`;
  });
}

/** `arrays` give the text of each column's values. */
export function insertFrom(table: Table, columns: Column[], arrays: Statement[], onConflict: Statement): Statement {
  // The types have no length, since a cast would cut a text short where storing it is an error.
  const cells = columns.map(({ sql, type }) => q`given.${sql}::${raw(type)}`);
  const names = namesOf(columns);
  return q`INSERT INTO ${table.sql} AS existing (${names}) OVERRIDING SYSTEM VALUE
    SELECT ${list(cells)} FROM unnest(${list(arrays)}) AS given (${names}) ${onConflict}`;
}
