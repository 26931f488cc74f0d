import { RecordError } from 'millrace';
import { show, toJson } from 'millrace/kit';
import type { Dialect } from '../dialect.ts';
import { list, q, raw, type Statement } from '../statement.ts';
import type { Column, Table } from '../table.ts';
import { asRow, isRow, type Row } from '../values.ts';

export interface RowFitting {
  unknownFields: 'fail' | 'ignore' | { into: string };
  /** For each column, the values that rows may have in it. */
  scope: Record<string, unknown[]>;
}

type Step = (row: Row) => Row;

/** What makes a message fit the table, if anything must. With `only`, all fields but those of these columns are dropped. */
export function rowFitter(
  dialect: Dialect,
  table: Table,
  { unknownFields, scope }: RowFitting,
  only: Column[] | undefined,
): ((row: unknown) => Row) | undefined {
  const steps = scopeOf(dialect, table, scope).map((part) => keepInScope(dialect, table, part));
  if (only) steps.push(keepFields(table, (column) => only.includes(column)));
  else if (unknownFields === 'ignore') steps.push(keepFields(table, ({ filledBy }) => filledBy !== 'formula'));
  else if (unknownFields !== 'fail')
    steps.push(gatherUnknown(table, table.columns.get(unknownFields.into, 'unknownFields')));
  return steps.length > 0 ? (row) => steps.reduce((fitted, step) => step(fitted), asRow(row)) : undefined;
}

/** Holds for the rows in the scope. */
export function scopeCondition(dialect: Dialect, table: Table, scope: RowFitting['scope']): Statement {
  const conditions = scopeOf(dialect, table, scope).map(({ column: { sql }, bound }) => {
    const terms = bound.map((value) => (value === null ? q`${sql} IS NULL` : q`${sql} = ${value}`));
    return q`(${list(terms, ' OR ')})`;
  });
  return conditions.length > 0 ? list(conditions, ' AND ') : raw('1 = 1');
}

interface ScopePart {
  column: Column;
  given: unknown[];
  bound: unknown[];
}

function scopeOf({ bind }: Dialect, table: Table, scope: RowFitting['scope']): ScopePart[] {
  return Object.entries(scope).map(([name, given]) => {
    const column = table.columns.get(name, 'the scope');
    return { column, given, bound: given.map((value) => bind(value, column)) };
  });
}

/** A row outside the scope would not be replaced by the next run, and so be there twice. */
function keepInScope({ bind }: Dialect, table: Table, { column, given, bound }: ScopePart): Step {
  const textOf = (value: unknown): string => (typeof value === 'object' ? toJson(value) : `"${value as string}"`);
  const allowed = new Set(bound.map(textOf));
  return (row) => {
    const field = Object.keys(row).find((name) => table.columns.find(name) === column && row[name] !== undefined);
    if (field === undefined && given.length === 1) return { ...row, [column.name]: given[0] };
    const value = field === undefined ? undefined : row[field];
    if (value !== undefined && allowed.has(textOf(bind(value, column)))) return row;
    throw new RecordError(
      `${column.name} is ${show(value)}, which is outside the scope that is replaced: ${show(given)}`,
    );
  };
}

function keepFields(table: Table, keeps: (column: Column) => boolean): Step {
  return (row) =>
    Object.fromEntries(
      Object.entries(row).filter(([name]) => {
        const column = table.columns.find(name);
        return column && keeps(column);
      }),
    );
}

function gatherUnknown(table: Table, into: Column): Step {
  return (row) => {
    const fields = Object.entries(row).filter(([, value]) => value !== undefined);
    const unknown = fields.filter(([name]) => !table.columns.find(name));
    if (unknown.length === 0) return row;
    const [ownName, own = null] = fields.find(([name]) => table.columns.find(name) === into) ?? [];
    if (own !== null && (!isRow(own) || unknown.some(([name]) => Object.hasOwn(own, name))))
      throw new RecordError(`the field ${ownName} is ${show(own)}, so the fields with no column can't be added to it`);
    const known = fields.filter(([name]) => name !== ownName && table.columns.find(name));
    return Object.fromEntries([...known, [into.name, { ...own, ...Object.fromEntries(unknown) }]]);
  };
}
