import { type ColumnType, RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { type DateFormat, dateFormatOption } from './date-format.ts';

interface ValueOf {
  text: string;
  integer: number;
  bigint: bigint;
  number: number;
  /** A plain decimal such as `-1234.50`, which never passes through a float. */
  decimal: string;
  boolean: boolean;
  /** `YYYY-MM-DD`. */
  date: string;
}

/** With `?`, an empty cell is null. */
export type ColumnSpec = ColumnType | `${ColumnType}?`;

export interface ColumnDetails {
  type: ColumnSpec;
  /** How a date is spelled, such as `'DD/MM/YY'`. */
  format?: string;
  /** How many of a decimal's digits stand after a mark that the file leaves out. */
  scale?: number;
}

export interface NamedColumn extends ColumnDetails {
  /** Where the file has it, if not under the column's own name. */
  from?: string;
}

export type Columns<Column = ColumnSpec | NamedColumn> = Record<string, Column>;

type CellOf<Spec> = Spec extends { type: infer Inner }
  ? CellOf<Inner>
  : Spec extends `${infer Type extends ColumnType}?`
    ? ValueOf[Type] | null
    : ValueOf[Spec & ColumnType];

export type RowOf<C> = { -readonly [Name in keyof C]: CellOf<C[Name]> };

export interface Column {
  name: string;
  type: ColumnType;
  nullable: boolean;
  format?: DateFormat | undefined;
  scale?: number | undefined;
}

export type FromColumn = Column & { from?: string | undefined };

export type Check<T> = (value: unknown, label: string) => T;

export type Shape = Record<string, Check<unknown>>;

export type Checked<S extends Shape> = { [Name in keyof S]: ReturnType<S[Name]> };

const TYPES: readonly (keyof ValueOf)[] = ['text', 'integer', 'bigint', 'number', 'decimal', 'boolean', 'date'];

const typeOption = option.define(`one of ${TYPES.join(', ')}, with '?' after it if the cell may be empty`, (spec) => {
  const type = TYPES.find((name) => spec === name || spec === `${name}?`);
  return type && { type, nullable: spec !== type };
});

const details = {
  type: typeOption,
  format: option.optional(dateFormatOption),
  scale: option.optional(option.wholeNumber(0)),
};

export const fromOption = { from: option.optional(option.text) };

/** `placement` has the options by which one format says where a column is. */
export function columnsOption<Placement extends Shape>(placement: Placement): Check<(Column & Checked<Placement>)[]> {
  const detailed = option.object({ ...placement, ...details });
  const byName = option.recordOf((given, label) => {
    if (typeof given !== 'object') typeOption(given, label);
    const checked = detailed(typeof given === 'object' ? given : { type: given }, label);
    const { type: spec, format, scale } = checked as Checked<typeof details>;
    if (format && spec.type !== 'date') throw new RefusedError(`${label} has a format, which only a date can have`);
    if (scale !== undefined && spec.type !== 'decimal')
      throw new RefusedError(`${label} has a scale, which only a decimal can have`);
    return Object.assign(checked as Checked<Placement>, spec);
  });
  return (value, label) =>
    Object.entries(byName(value, label)).map(([name, column]) => Object.assign(column, { name }));
}

export function textColumn(name: string): Column {
  return { name, type: 'text', nullable: false };
}

export function isNumeric({ type }: Column): boolean {
  return type !== 'text' && type !== 'date' && type !== 'boolean';
}

/** Letter case, spaces and punctuation don't tell names apart: `Booked On` is `booked_on`. */
export function simplify(name: string): string {
  return (
    name
      .normalize('NFKC')
      .toLowerCase()
      .replaceAll(/[^\p{L}\p{N}\p{M}]/gu, '') || name.trim()
  );
}
