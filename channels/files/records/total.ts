import { RefusedError } from 'millrace';
import { option, show } from 'millrace/kit';
import { type Column, isNumeric } from '../columns/columns.ts';

export type Row = Record<string, unknown>;

type OfRow = (row: Row) => unknown;

interface RecordType {
  readonly index: number;
  readonly name: string;
  readonly columns: Column[] | undefined;
}

/** What one column of a control record must equal. */
export interface Total {
  readonly column: string;
  /** By the index of each record type, whether it covers that. */
  readonly covers: boolean[];
  /** What a covered record adds. Undefined if each adds one, whatever it holds. */
  readonly term: OfRow | undefined;
  readonly start: OfRow;
  /** Undefined if the record states it in the column as it is. */
  readonly stated: OfRow | undefined;
  readonly digits: number | undefined;
}

const fieldOption = option.define('a column or a function', (value) =>
  typeof value === 'string' || typeof value === 'function' ? (value as string | OfRow) : undefined,
);

const detailsOption = option.object({
  sum: option.optional(fieldOption),
  of: option.optional((value, label) => option.listOf(option.text)(typeof value === 'string' ? [value] : value, label)),
  where: option.optional(option.function),
  start: option.withDefault((value, label) => (typeof value === 'number' ? value : fieldOption(value, label)), 0),
  stated: option.optional(option.function),
  digits: option.optional(option.wholeNumber(1)),
});

export type TotalSettings = ReturnType<typeof detailsOption>;

export function totalOption(value: unknown, label: string): TotalSettings {
  return detailsOption(typeof value === 'string' && option.oneOf('count')(value, label) ? {} : value, label);
}

interface Scope {
  /** The record type and column that state it. */
  kind: RecordType;
  column: string;
  /** The types that it names, and those that it covers if it names none. */
  of: RecordType[] | undefined;
  covered: RecordType[];
}

export function resolveTotal(settings: TotalSettings, { kind, column, of, covered }: Scope, label: string): Total {
  const { sum, start, digits } = settings;
  const [where, stated] = [settings.where, settings.stated] as (OfRow | undefined)[];
  const demand = (type: RecordType, name: string): void => {
    if (!hasNumber(type, name))
      throw new RefusedError(`${label} needs ${show(name)} to be a declared column of numbers in the ${type.name}`);
  };
  if (!stated) demand(kind, column);
  if (typeof start === 'string') demand(kind, start);

  let types = of ?? covered;
  if (typeof sum === 'string') {
    if (!of && covered.some((type) => hasNumber(type, sum))) types = covered.filter((type) => hasNumber(type, sum));
    for (const type of types) demand(type, sum);
  }
  const covers: boolean[] = [];
  for (const { index } of types) covers[index] = true;
  const term = sum === undefined ? undefined : getter(sum);
  return {
    column,
    covers,
    term: where ? (row) => (where(row) ? (term ? term(row) : 1) : null) : term,
    start: getter(start),
    stated,
    digits,
  };
}

function hasNumber({ columns }: RecordType, name: string): boolean {
  return columns?.some((column) => column.name === name && isNumeric(column)) ?? false;
}

function getter(field: string | number | OfRow): OfRow {
  if (typeof field === 'function') return field;
  return typeof field === 'number' ? () => field : (row) => row[field];
}
