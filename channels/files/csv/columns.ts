import { type ColumnType, option } from 'millrace';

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

export type Columns = Record<string, ColumnSpec>;

export type RowOf<C extends Columns> = {
  -readonly [Name in keyof C]: C[Name] extends `${infer Type extends ColumnType}?`
    ? ValueOf[Type] | null
    : ValueOf[C[Name] & ColumnType];
};

export interface Column {
  type: ColumnType;
  nullable: boolean;
}

const TYPES: readonly (keyof ValueOf)[] = ['text', 'integer', 'bigint', 'number', 'decimal', 'boolean', 'date'];

export const columnsOption = option.recordOf(
  option.define(
    `one of ${TYPES.join(', ')}, with '?' after it if the cell may be empty`,
    (spec): Column | undefined => {
      const type = TYPES.find((name) => spec === name || spec === `${name}?`);
      return type && { type, nullable: spec !== type };
    },
  ),
);
