import type { RowOf } from '../columns/columns.ts';
import type { DateOrder } from '../columns/dates.ts';
import type { DecimalMark } from '../columns/numbers.ts';
import type { FileOptions } from '../file-channel.ts';

/** The options that every format with columns has. */
export interface FormatOptions extends FileOptions {
  /** These settle `1,234` and `03/04/2026` where nothing in the column does. */
  decimalMark?: DecimalMark;
  dateOrder?: DateOrder;
  /** Texts such as `'N/A'` that stand for null in a column with `?`. */
  nulls?: readonly string[];
  /** Whether totals are checked `'before'` any record is given (the default), `'during'` the reading, or `'never'`. */
  checkTotals?: 'before' | 'during' | 'never';
}

/** The options of the formats that have a record on each line. */
export interface LineOptions extends FormatOptions {
  /** Lines to pass over, such as comments: those that start with this text, or match this pattern. */
  ignore?: string | RegExp;
  /** How many lines to pass over at the start of the file. */
  skipLines?: number;
}

/** How a line's type is told. A type with neither takes the lines that no other does. */
export interface LineSelector {
  /** What the line starts with. It is not part of any column. */
  prefix?: string;
  pattern?: RegExp;
}

type Amount = string | number | bigint | null | undefined;

interface TotalOver<Row, Control> {
  /** A column, or what each record adds. Without it, the records are counted. */
  sum?: (Row extends unknown ? keyof Row : never) | ((row: Row) => Amount);
  where?: (row: Row) => boolean;
  /** What it starts from, such as an opening balance: a number, or a column or function of the record that states it. */
  start?: number | keyof Control | ((control: Control) => Amount);
  /** What the record states, if that is not simply its column. */
  stated?: (control: Control) => Amount;
  /** How many of its last digits are kept, as in a hash total. */
  digits?: number;
}

type TotalOfOne<Row, Control> = Row extends { type: infer Type } ? TotalOver<Row, Control> & { of: Type } : never;

/** What one column of a control record must equal. `of` names the record types that it covers. */
export type Total<Row, Control> =
  | 'count'
  | TotalOfOne<Row, Control>
  | (TotalOver<Row, Control> & { of?: readonly (Row extends { type: infer Type } ? Type : never)[] });

/** A file's first or last record, which is not a message. */
export interface EndRecord<Row, Columns> {
  columns?: Columns;
  totals?: Record<string, Total<Row, Record<string, Amount | boolean>>>;
  /** What is written in the columns that aren't totals. */
  values?: Record<string, unknown>;
}

export interface Ends<Row, Selector, Columns, OtherHeader = never> {
  header?: (Selector & EndRecord<NoInfer<Row>, Columns>) | OtherHeader;
  trailer?: Selector & EndRecord<NoInfer<Row>, Columns>;
}

export type RecordTypes<Selector, Columns> = Record<string, Selector & { columns?: Columns }>;

type Flat<T> = { [Name in keyof T]: T[Name] } & {};

type FieldsOf<Definition> = Definition extends { columns: infer C } ? RowOf<C> : unknown;

/** The records of a file with several types, told apart by `type`. */
export type RecordOf<R> = { [Type in keyof R]: Flat<{ type: Type } & FieldsOf<R[Type]>> }[keyof R];

/** A record that states totals may leave them to the writer. */
export type WrittenOf<R, Control> = {
  [Type in keyof R]: Flat<{ type: Type } & (Type extends Control ? Partial<FieldsOf<R[Type]>> : FieldsOf<R[Type]>)>;
}[keyof R];

export interface TypedRecords<R, Control extends keyof R> {
  records: R;
  /** By record type and column. Each such record covers those since the last of its type. */
  totals?: {
    [Type in Control]: {
      [Column in keyof FieldsOf<NoInfer<R>[Type]>]?: Total<RecordOf<NoInfer<R>>, FieldsOf<NoInfer<R>[Type]>>;
    };
  };
}

/** Makes one message of the lines from a `first` to a `last`, or else up to the next `first`. */
export interface Grouped<R> {
  group: { first: keyof NoInfer<R>; last?: keyof NoInfer<R> };
}
