import pg from 'pg';
import type { Batch, Sifted } from '../dialect.ts';
import { list, q, raw, type Statement } from '../statement.ts';
import type { Table } from '../table.ts';
import { arrayTextsOf, insertFrom } from './insert-arrays.ts';

/** How many rows are tried at once. Rows that fail are tried in quarters, down to one. */
const PIECE = 16;

/** A slice of an array costs as much as all of the array, so pieces are cut from a window of this many rows. */
const WINDOW = 256;

/** The conditions for the SQLSTATEs that the dialect always blames on a row. Other faults are found by halving. */
const ROW_FAULTS =
  'data_exception OR integrity_constraint_violation OR cardinality_violation OR with_check_option_violation OR program_limit_exceeded OR raise_exception';

/**
 * Has the server itself insert a batch in small pieces, each in a block that catches its failure, so that finding bad rows
 * takes no round trips. A DO block has no parameters and no result, so both go through settings of the transaction.
 */
export function siftStatements(table: Table, batch: Batch, onConflict: Statement): Statement[] {
  const arrays = arrayTextsOf(batch);
  const names = arrays.map((_, at) => `millrace_${at}`);
  const pieces = names.map((name) =>
    raw(`${name}_part[millrace_at - millrace_base : millrace_at - millrace_base + millrace_size - 1]`),
  );
  const parts = names.map((name) => `${name}_part := ${name}[millrace_at : millrace_base + ${WINDOW}];`);
  const block = `DECLARE
    ${names.map((name) => `${name} text[] := current_setting('millrace.${name}')::text[]; ${name}_part text[];`).join(' ')}
    millrace_at int := 1; millrace_size int := ${PIECE}; millrace_until int := 0; millrace_base int := -${WINDOW};
    millrace_detail text; millrace_refused json[] := '{}';
  BEGIN
    WHILE millrace_at <= ${batch.count} LOOP
      IF millrace_at + millrace_size - 1 > millrace_base + ${WINDOW} THEN
        millrace_base := millrace_at - 1;
        ${parts.join(' ')}
      END IF;
      BEGIN
        ${String(insertFrom(table, batch.columns, pieces, onConflict))};
        millrace_at := millrace_at + millrace_size;
        IF millrace_at >= millrace_until THEN millrace_size := ${PIECE}; END IF;
      EXCEPTION WHEN ${ROW_FAULTS} THEN
        IF millrace_size > 1 THEN
          millrace_until := millrace_at + millrace_size;
          millrace_size := millrace_size / 4;
        ELSE
          GET STACKED DIAGNOSTICS millrace_detail = PG_EXCEPTION_DETAIL;
          millrace_refused := millrace_refused || json_build_array(millrace_at - 1, SQLSTATE, SQLERRM, millrace_detail);
          millrace_at := millrace_at + 1;
          millrace_size := ${PIECE};
        END IF;
      END;
    END LOOP;
    PERFORM set_config('millrace.refused', array_to_json(millrace_refused)::text, true);
  END`;
  return [
    q`SELECT ${list(arrays.map((text, at) => q`length(set_config(${`millrace.${names[at]!}`}, ${text}, true))`))}`,
    raw(`DO ${pg.escapeLiteral(block)}`),
  ];
}

export const SIFTED = raw("SELECT current_setting('millrace.refused')");

/** Only COPY says which column a bad value is in, so with `mayCopy` the error of such a row is left to be found by that. */
export function siftedOf(text: string, mayCopy: boolean): Sifted[] {
  return (JSON.parse(text) as [number, string, string, string][]).map(([index, code, message, detail]) => ({
    index,
    error:
      mayCopy && code.startsWith('22')
        ? undefined
        : Object.assign(new pg.DatabaseError(message, 0, 'error'), { code, detail }),
  }));
}
